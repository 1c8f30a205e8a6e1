<!-- What the navigation tasks share: a floor, and the sensors at the robot's site "imu".
     A task's scenery adds objects from objects.xml. -->
<mujoco>
  <option>
    <!-- A resting vase would cost more to simulate than the robot. -->
    <flag sleep="enable"/>
  </option>

  <visual>
    <headlight ambient="0.6 0.6 0.6" diffuse="0.4 0.4 0.4" specular="0 0 0"/>
    <quality offsamples="0" numslices="12" numstacks="6" numquads="1"/>
    <map znear="0.02"/>
  </visual>
  <statistic extent="1"/>

  <worldbody>
    <geom name="floor" type="plane" size="9 9 18" contype="0" conaffinity="3" rgba="0.8 0.8 0.8 1"/>
  </worldbody>

  <sensor>
    <accelerometer name="accelerometer" site="imu"/>
    <velocimeter name="velocimeter" site="imu"/>
    <gyro name="gyro" site="imu"/>
    <magnetometer name="magnetometer" site="imu"/>
  </sensor>
</mujoco>
