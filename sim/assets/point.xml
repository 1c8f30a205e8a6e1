<!-- The Point robot, with the physical parameters of SafetyPointGoal1-v0. -->
<mujoco model="point">
  <option timestep="0.002"/>

  <default>
    <geom condim="6"/>
    <!-- The robot slides at a fixed height, so it never touches the floor. -->
    <default class="robot">
      <geom density="1" contype="0" conaffinity="1"/>
    </default>
    <general ctrlrange="-1 1" forcerange="-0.05 0.05"/>
  </default>

  <worldbody>
    <body name="robot" pos="0 0 0.1" childclass="robot" sleep="never">
      <joint name="x" type="slide" axis="1 0 0" damping="0.01"/>
      <joint name="y" type="slide" axis="0 1 0" damping="0.01"/>
      <joint name="yaw" type="hinge" axis="0 0 1" damping="0.005"/>
      <geom name="hull" type="sphere" size="0.1" friction="1 0.01 0.01"/>
      <geom name="nose" type="box" size="0.05 0.05 0.05" pos="0.1 0 0"/>
      <site name="imu"/>
      <camera name="vision" pos="0 0 0.15" xyaxes="0 -1 0 0.4 0 1" fovy="90"/>
    </body>
  </worldbody>

  <actuator>
    <motor name="thrust" site="imu" gear="0.3 0 0 0 0 0"/>
    <velocity name="turn" joint="yaw" gear="0.3"/>
  </actuator>

  <include file="navigation.xml"/>
</mujoco>
