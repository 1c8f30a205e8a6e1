// Drives the Point with the client in client.hpp.
//
//   g++ -std=c++17 client.cpp -lzmq -o client
//   ./client tcp://127.0.0.1:5555 [deadline in ms]
//
// For each line of standard input, which holds the Point's sensors as 27 numbers, it prints the
// action, the verdict and the reason. Feed it one line each control period.

#include "client.hpp"

#include <iostream>
#include <sstream>

int main(int argc, char** argv) try {
  Client policy(argc > 1 ? argv[1] : "tcp://127.0.0.1:5555",
                argc > 2 ? std::optional(std::stod(argv[2])) : std::nullopt);
  const std::pair<std::string, int> layout[] = {
      {"velocimeter", 3}, {"gyro", 3}, {"pose", 3}, {"goal", 2}, {"hazards_lidar", 16}};
  std::cout.precision(9);
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    Observation observation;
    for (auto& [name, size] : layout) {
      std::vector<double> values(size);
      for (double& value : values) {
        if (!(words >> value)) value = NAN;
      }
      observation[name] = values;
    }
    Step step = policy.act(observation);
    for (float value : step.action) std::cout << value << ' ';
    std::cout << step.verdict << ' ' << step.reason << std::endl;
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
