// As latency_caller.py, with the C++ client.

#include "../examples/cpp/client.hpp"

#include <fstream>
#include <iostream>
#include <thread>

struct Request {
  Observation observation;
  std::vector<float> action, actions;
  MSGPACK_DEFINE_MAP(observation, action, actions);
};

int main(int, char** argv) {
  std::string op = argv[2];
  std::ifstream file(argv[4], std::ios::binary);
  std::string bytes{std::istreambuf_iterator<char>(file), {}};
  auto requests = msgpack::unpack(bytes.data(), bytes.size())->as<std::vector<Request>>();
  Client policy(argv[1], 1000, std::stod(argv[3]));
  size_t next = 0, count;
  for (double period; std::cin >> count >> period; std::cout << std::endl) {
    auto start = Clock::now();
    for (size_t tick = 0; tick < count; ++tick) {
      std::this_thread::sleep_until(start + std::chrono::duration<double>(tick * period));
      const Request& request = requests[next++ % requests.size()];
      auto asked = Clock::now();
      std::string reason = op == "check" ? policy.check(request.observation, request.actions)
                           : op == "act" ? policy.act(request.observation).reason
                                         : policy.filter(request.observation, request.action).reason;
      double seconds = std::chrono::duration<double>(Clock::now() - asked).count();
      if (reason == "timeout" || reason == "bad_request") throw std::runtime_error(reason);
      std::cout << seconds << ',' << (reason == "intervened") << ' ';
    }
  }
}
