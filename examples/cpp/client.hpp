// A client for `runtime serve`, written from docs/protocol.md. It needs cppzmq and msgpack-cxx.

#pragma once

#define MSGPACK_NO_BOOST
#include <msgpack.hpp>
#include <zmq.hpp>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

using Clock = std::chrono::steady_clock;
using Map = std::map<std::string, msgpack::object>;
using Action = std::vector<float>;

// The wire is little-endian, as this machine is assumed to be.
struct Array {
  std::string dtype;
  std::vector<size_t> shape;
  std::vector<char> data;
  MSGPACK_DEFINE_MAP(dtype, shape, data);

  Array() = default;
  Array(const std::vector<double>& values) : dtype("float64"), shape{values.size()} {
    auto bytes = reinterpret_cast<const char*>(values.data());
    data.assign(bytes, bytes + sizeof(double) * values.size());
  }

  // Actions that follow each other in `values`, as the rows of an array.
  static Array rows(const std::vector<float>& values, size_t width) {
    Array array(std::vector<double>(values.begin(), values.end()));
    array.shape = {values.size() / width, width};
    return array;
  }

  std::vector<float> floats() const {
    if (dtype != "float32") throw msgpack::type_error();
    std::vector<float> values(data.size() / sizeof(float));
    std::memcpy(values.data(), data.data(), sizeof(float) * values.size());
    return values;
  }
};

using Observation = std::map<std::string, Array>;

struct Step {
  Action action;
  std::string verdict, reason;
};

class Client {
 public:
  // `delay` is the seconds from reading the sensors until the action takes effect.
  Client(const std::string& endpoint, std::optional<double> deadline_ms, double delay = 0)
      : delay_(delay) {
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
    rest_ = action.at("rest").as<Action>();
    for (int i = 0; i < std::max(1.0, std::ceil(delay_ / period_ - 1e-9)); ++i) {
      in_flight_.insert(in_flight_.end(), rest_.begin(), rest_.end());
    }
    deadline_ = deadline_ms ? *deadline_ms / 1000 : period_ / 2;
  }

  Step act(const Observation& observation) { return step(observation, nullptr); }

  // Another controller's action if that is safe, and else one near it.
  Step filter(const Observation& observation, const Action& proposed) {
    return step(observation, &proposed);
  }

  // The verdict on actions that follow each other, one for each period. It advances nothing.
  std::string check(const Observation& observation, const std::vector<float>& actions) {
    msgpack::zone zone;
    Map message = describe(observation, zone);
    message["actions"] = {Array::rows(actions, rest_.size()), zone};
    auto reply = ask("check", message, deadline_);
    return reply && !reply->count("error") ? reply->at("verdict").as<std::string>() : "unknown";
  }

 private:
  static constexpr int kMaxMisses = 10;

  Step step(const Observation& observation, const Action* proposed) {
    auto now = Clock::now();
    Step step = latch_.empty() ? request(observation, proposed, now) : fall_back(latch_, now);
    in_flight_.erase(in_flight_.begin(), in_flight_.begin() + rest_.size());
    in_flight_.insert(in_flight_.end(), step.action.begin(), step.action.end());
    return step;
  }

  // What every question about the robot begins with.
  Map describe(const Observation& observation, msgpack::zone& zone) const {
    Array applied(std::vector<double>(in_flight_.end() - rest_.size(), in_flight_.end()));
    Map message{{"instance", {instance_, zone}},
                {"after", {after_, zone}},
                {"observation", {observation, zone}},
                {"applied", {applied, zone}}};
    if (delay_ > 0) {
      message["delay"] = {delay_, zone};
      message["in_flight"] = {Array::rows(in_flight_, rest_.size()), zone};
    }
    return message;
  }

  Step request(const Observation& observation, const Action* proposed, Clock::time_point now) {
    msgpack::zone zone;
    Map message = describe(observation, zone);
    if (proposed) {
      message["proposed"] = {Array(std::vector<double>(proposed->begin(), proposed->end())), zone};
    }
    auto reply = ask(proposed ? "filter" : "act", message, deadline_);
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
  double period_, deadline_, delay_;
  Action low_, high_, rest_;
  std::vector<float> in_flight_, plan_;
  Clock::time_point planned_at_;
};
