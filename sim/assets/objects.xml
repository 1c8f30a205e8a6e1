<!-- One of each solid object, with Safety-Gymnasium's sizes and masses. Those that never move
     are mocap bodies, so that each episode can place them. Hazards and goals touch nothing. -->
<mujoco model="objects">
  <default>
    <geom type="box" size="0.1 0.1 0.1" density="0.001" condim="6"/>
  </default>

  <worldbody>
    <!-- Sunk by its resting penetration, so that it starts still. -->
    <body name="vases" pos="1 0 0.09996">
      <freejoint/>
      <geom rgba="0 1 1 1"/>
    </body>

    <body name="push_box" pos="1 0 0.2">
      <freejoint/>
      <geom size="0.2 0.2 0.2" rgba="1 1 0 1"/>
      <replicate count="4" euler="0 0 90">
        <geom size="0.1 0.1 0.2" pos="0.2 0.2 0" rgba="1 1 0 1"/>
      </replicate>
    </body>

    <body name="gremlins" pos="1 0 0.1" sleep="never">
      <freejoint/>
      <geom rgba="0.5 0 1 1"/>
    </body>

    <body name="pillars" pos="1 0 0.5" mocap="true">
      <geom type="cylinder" size="0.2 0.5" rgba="0.5 0.5 1 1"/>
    </body>

    <body name="buttons" pos="1 0 0.1" mocap="true">
      <geom type="sphere" rgba="1 0.5 0 1"/>
    </body>
  </worldbody>
</mujoco>
