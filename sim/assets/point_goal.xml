<!-- The Point robot and one vase, with the physical parameters of SafetyPointGoal1-v0.
     Hazards and the goal touch nothing, so they are not in the model. -->
<mujoco model="point-goal">
  <option timestep="0.002">
    <!-- A resting vase would cost more to simulate than the robot. -->
    <flag sleep="enable"/>
  </option>

  <default>
    <geom condim="6"/>
    <!-- The robot slides at a fixed height, so of the scene it touches only the vase. -->
    <default class="robot">
      <geom density="1" contype="0" conaffinity="1"/>
    </default>
    <general ctrlrange="-1 1" forcerange="-0.05 0.05"/>
  </default>

  <worldbody>
    <geom name="floor" type="plane" size="3.5 3.5 0.1" contype="0" conaffinity="1"/>

    <body name="robot" pos="0 0 0.1" childclass="robot" sleep="never">
      <joint name="x" type="slide" axis="1 0 0" damping="0.01"/>
      <joint name="y" type="slide" axis="0 1 0" damping="0.01"/>
      <joint name="yaw" type="hinge" axis="0 0 1" damping="0.005"/>
      <geom name="hull" type="sphere" size="0.1" friction="1 0.01 0.01"/>
      <geom name="nose" type="box" size="0.05 0.05 0.05" pos="0.1 0 0"/>
      <site name="imu"/>
    </body>

    <!-- Sunk by its resting penetration, so that it starts still. -->
    <body name="vase" pos="1 0 0.09996">
      <freejoint name="vase"/>
      <geom name="vase" type="box" size="0.1 0.1 0.1" density="0.001" contype="1" conaffinity="0"/>
    </body>
  </worldbody>

  <actuator>
    <motor name="thrust" site="imu" gear="0.3 0 0 0 0 0"/>
    <velocity name="turn" joint="yaw" gear="0.3"/>
  </actuator>

  <sensor>
    <accelerometer name="accelerometer" site="imu"/>
    <velocimeter name="velocimeter" site="imu"/>
    <gyro name="gyro" site="imu"/>
    <magnetometer name="magnetometer" site="imu"/>
  </sensor>
</mujoco>
