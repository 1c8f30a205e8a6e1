<!-- What the navigation tasks share: a floor, one vase, and the sensors at the robot's site "imu".
     Hazards and the goal touch nothing, so they are not in the model. -->
<mujoco>
  <option>
    <!-- A resting vase would cost more to simulate than the robot. -->
    <flag sleep="enable"/>
  </option>

  <worldbody>
    <geom name="floor" type="plane" size="3.5 3.5 0.1" contype="0" conaffinity="3"/>
    <!-- Sunk by its resting penetration, so that it starts still. -->
    <body name="vase" pos="1 0 0.09996">
      <freejoint name="vase"/>
      <geom name="vase" type="box" size="0.1 0.1 0.1" density="0.001" contype="1" conaffinity="0"/>
    </body>
  </worldbody>

  <sensor>
    <accelerometer name="accelerometer" site="imu"/>
    <velocimeter name="velocimeter" site="imu"/>
    <gyro name="gyro" site="imu"/>
    <magnetometer name="magnetometer" site="imu"/>
  </sensor>
</mujoco>
