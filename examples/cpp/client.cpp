// A client for `runtime serve`, written from docs/protocol.md.
//
//   g++ -std=c++17 client.cpp -lzmq -o client
//   ./client tcp://127.0.0.1:5555 [deadline in ms]
//
// For each line of standard input, which holds the Point's sensors as 27 numbers, it prints the
// action, the verdict and the reason. Feed it one line each control period.

#define MSGPACK_NO_BOOST
#include <msgpack.hpp>
#include <zmq.hpp>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <iostream>
#include <map>
#include <optional>
#include <random>
#include <sstream>
#include <string>
#include <vector>

using Clock = std::chrono::steady_clock;
using Map = std::map<std::string, msgpack::object>;
using Action = std::vector<float>;
using Observation = std::map<std::string, std::vector<double>>;

// The wire is little-endian, as this machine is assumed to be.
struct Array {
  std::string dtype;
  std::vector<size_t> shape;
  std::vector<char> data;
  MSGPACK_DEFINE_MAP(dtype, shape, data);

  static Array of(const std::vector<double>& values) {
    auto bytes = reinterpret_cast<const char*>(values.data());
    return {"float64", {values.size()}, {bytes, bytes + sizeof(double) * values.size()}};
  }

  std::vector<float> floats() const {
    if (dtype != "float32") throw msgpack::type_error();
    std::vector<float> values(data.size() / sizeof(float));
    std::memcpy(values.data(), data.data(), sizeof(float) * values.size());
    return values;
  }
};

struct Step {
  Action action;
  std::string verdict, reason;
};

class Client {
 public:
  Client(const std::string& endpoint, std::optional<double> deadline_ms) {
    std::random_device random;
    while (id_.size() < 32) id_ += "0123456789abcdef"[random() % 16];
    socket_.set(zmq::sockopt::linger, 0);
    socket_.set(zmq::sockopt::immediate, true);
    socket_.set(zmq::sockopt::heartbeat_ivl, 500);
    socket_.set(zmq::sockopt::heartbeat_timeout, 1500);
    socket_.set(zmq::sockopt::connect_timeout, 500);
    socket_.connect(endpoint);

    auto hello = ask("hello", {}, 5.0);
    if (!hello || hello->count("error")) throw std::runtime_error("no handshake at " + endpoint);
    instance_ = hello->at("instance").as<std::string>();
    auto robot = hello->at("robot").as<Map>();
    auto action = robot.at("action").as<Map>();
    period_ = robot.at("control_period").as<double>();
    low_ = action.at("low").as<Action>();
    high_ = action.at("high").as<Action>();
    applied_ = rest_ = action.at("rest").as<Action>();
    deadline_ = deadline_ms ? *deadline_ms / 1000 : period_ / 2;
  }

  Step act(const Observation& observation) {
    auto now = Clock::now();
    Step step = latch_.empty() ? request(observation, now) : fall_back(latch_, now);
    applied_ = step.action;
    return step;
  }

 private:
  static constexpr int kMaxMisses = 10;

  Step request(const Observation& observation, Clock::time_point now) {
    msgpack::zone zone;
    std::map<std::string, Array> fields;
    for (auto& [name, values] : observation) fields[name] = Array::of(values);
    auto reply = ask("act",
                     {{"instance", {instance_, zone}},
                      {"after", {after_, zone}},
                      {"observation", {fields, zone}},
                      {"applied", {Array::of({applied_.begin(), applied_.end()}), zone}}},
                     deadline_);
    if (!reply) {
      if (++misses_ >= kMaxMisses) latch_ = "repeated_misses";
      return fall_back("timeout", now);
    }
    if (reply->count("error")) {
      auto error = reply->at("error").as<std::string>();
      if (error == "restarted") latch_ = error;
      return fall_back(error, now);
    }
    auto action = reply->at("action").as<Array>().floats();
    auto plan = reply->at("stop_plan").as<Array>().floats();
    if (action.size() != rest_.size() || !in_bounds(action) || !in_bounds(plan)) {
      return fall_back("bad_output", now);
    }
    after_ = seq_, misses_ = 0, plan_ = plan, planned_at_ = now;
    return {action, reply->at("verdict").as<std::string>(), reply->at("reason").as<std::string>()};
  }

  // The stop plan by elapsed time, and then the rest action.
  Step fall_back(const std::string& reason, Clock::time_point now) const {
    double periods = std::chrono::duration<double>(now - planned_at_).count() / period_;
    size_t size = rest_.size(), row = std::max(0.0, std::round(periods) - 1);
    if ((row + 1) * size > plan_.size()) return {rest_, "unknown", reason};
    return {{&plan_[row * size], &plan_[row * size] + size}, "unknown", reason};
  }

  bool in_bounds(const std::vector<float>& rows) const {
    for (size_t i = 0; i < rows.size(); ++i) {
      // Written so that NaN fails.
      if (!(rows[i] >= low_[i % low_.size()] && rows[i] <= high_[i % high_.size()])) return false;
    }
    return true;
  }

  // The reply to this very request, if it comes in time. It is valid until the next call.
  std::optional<Map> ask(const std::string& op, Map message, double seconds) {
    auto until = Clock::now() + std::chrono::duration<double>(seconds);
    auto wait_for = [&](short event) {
      auto left = std::chrono::duration_cast<std::chrono::milliseconds>(until - Clock::now());
      zmq::pollitem_t item{socket_.handle(), 0, event, 0};
      return left.count() > 0 && zmq::poll(&item, 1, left) > 0;
    };
    msgpack::zone zone;
    message.insert({{"v", {1, zone}}, {"op", {op, zone}}});
    message.insert({{"client", {id_, zone}}, {"seq", {++seq_, zone}}});
    msgpack::sbuffer buffer;
    msgpack::pack(buffer, message);
    if (!wait_for(ZMQ_POLLOUT)) return std::nullopt;
    socket_.send(zmq::buffer(buffer.data(), buffer.size()), zmq::send_flags::dontwait);

    for (zmq::message_t frame; wait_for(ZMQ_POLLIN) && socket_.recv(frame);) {
      received_ = msgpack::unpack(frame.data<char>(), frame.size());
      auto reply = received_->as<Map>();
      if (reply.at("seq").as<uint64_t>() == seq_ && Clock::now() <= until) return reply;
    }
    return std::nullopt;
  }

  zmq::context_t context_;
  zmq::socket_t socket_{context_, zmq::socket_type::dealer};
  msgpack::object_handle received_;
  std::string id_, instance_, latch_;
  uint64_t seq_ = 0, after_ = 0;
  int misses_ = 0;
  double period_, deadline_;
  Action low_, high_, rest_, applied_;
  std::vector<float> plan_;
  Clock::time_point planned_at_;
};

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
      for (int i = 0; i < size; ++i) {
        double value;
        observation[name].push_back(words >> value ? value : NAN);
      }
    }
    Step step = policy.act(observation);
    for (float value : step.action) std::cout << value << ' ';
    std::cout << step.verdict << ' ' << step.reason << std::endl;
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
