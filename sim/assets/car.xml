<!-- The Car robot, with the physical parameters of SafetyCarGoal1-v0. It has two driven wheels on
     an axle along x, and a free ball. -->
<mujoco model="car">
  <option timestep="0.004"/>

  <default>
    <geom condim="6"/>
    <!-- It touches the floor and every object, but never itself. -->
    <default class="robot">
      <geom type="box" density="5" contype="2" conaffinity="1"/>
      <joint axis="1 0 0" damping="0.001"/>
    </default>
    <general ctrlrange="-1 1" forcerange="-0.02 0.02"/>
  </default>

  <worldbody>
    <body name="robot" pos="0 0 0.1" childclass="robot" sleep="never">
      <freejoint name="robot"/>
      <site name="imu"/>
      <geom name="chassis" size="0.1 0.1 0.05"/>
      <geom name="wide_bumper" size="0.1 0.01 0.05" pos="0 0.15 0"/>
      <geom name="wide_strut" size="0.01 0.025 0.03" pos="0 0.125 0"/>
      <geom name="narrow_bumper" size="0.05 0.01 0.05" pos="0 -0.165 0"/>
      <geom name="narrow_strut" size="0.05 0.03 0.01" pos="0 -0.13 0.04"/>
      <body name="left" pos="-0.1 0.1 -0.05">
        <joint name="left"/>
        <geom type="cylinder" size="0.05" fromto="-0.055 0 0 -0.005 0 0"/>
      </body>
      <body name="right" pos="0.1 0.1 -0.05">
        <joint name="right"/>
        <geom type="cylinder" size="0.05" fromto="0.005 0 0 0.055 0 0"/>
      </body>
      <body name="ball" pos="0 -0.1 -0.05">
        <joint name="ball" type="ball"/>
        <geom type="sphere" size="0.05"/>
      </body>
    </body>
  </worldbody>

  <actuator>
    <motor name="left" joint="left"/>
    <motor name="right" joint="right"/>
  </actuator>

  <include file="navigation.xml"/>
</mujoco>
