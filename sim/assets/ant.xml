<!-- The Ant, with the physical parameters of HIRO's and HRAC's mazes.
     Its four legs are one leg, turned. -->
<mujoco model="ant">
  <option timestep="0.02" integrator="RK4"/>

  <default>
    <geom condim="3" friction="1 0.5 0.5" margin="0.01" solimp="0.8 0.8 0.01" contype="0" conaffinity="1"/>
    <default class="robot">
      <geom type="capsule" size="0.08" density="5" contype="1" conaffinity="0"/>
      <joint armature="1" damping="1"/>
    </default>
    <general ctrlrange="-30 30"/>
  </default>

  <worldbody>
    <geom name="floor" type="plane" size="0 0 1"/>
    <body name="torso" pos="0 0 0.75" childclass="robot">
      <freejoint name="torso"/>
      <geom type="sphere" size="0.25"/>
      <replicate count="4" euler="0 0 90" sep="_">
        <geom fromto="0 0 0 0.2 0.2 0"/>
        <body name="thigh" pos="0.2 0.2 0">
          <joint name="hip" axis="0 0 1" range="-30 30"/>
          <geom fromto="0 0 0 0.2 0.2 0"/>
          <body name="shin" pos="0.2 0.2 0">
            <joint name="ankle" axis="-1 1 0" range="30 70"/>
            <geom fromto="0 0 0 0.4 0.4 0"/>
          </body>
        </body>
      </replicate>
    </body>
  </worldbody>

  <actuator>
    <motor name="hip" joint="hip"/>
    <motor name="ankle" joint="ankle"/>
  </actuator>
</mujoco>
