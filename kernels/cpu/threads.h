// The threads of one call. None outlives it, so a forked process inherits no half of a pool.
#pragma once
#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "../core/types.h"

// Threads are numbered, and 0 is the one that made the pool. The others start when there is first work for them.
// An exception on any thread stops all, and comes out on thread 0.
class Pool {
   public:
    // Thread 0 calls `poll` about ten times a second, if it is not empty. It throws to stop the work.
    Pool(int n_threads, std::function<void()> poll)
        : n_threads_(std::max(n_threads, 1)), idle_(n_threads_ - 1), poll_(std::move(poll)) {}

    ~Pool() { stop(); }

    int size() const { return n_threads_; }

    // How many threads would take up more work now.
    int n_idle() const { return std::max(idle_.load(std::memory_order_relaxed), 0); }

    // Long work calls this now and then.
    void check(int thread) {
        if (thread == 0 && poll_ && Clock::now() >= next_poll_) {
            poll_();
            next_poll_ = Clock::now() + POLL_INTERVAL;
        }
        if (stopped_) rethrow();
    }

    // Calls body(index, thread) for each index below `count`, on the calling thread and on any that are idle.
    template <class Body>
    void for_each(int thread, i64 count, Body body) {
        if (count > 1 && n_threads_ > 1) return share(thread, count, std::ref(body));
        for (i64 index = 0; index < count; ++index) check(thread), body(index, thread);
    }

    // Leaves task(thread) to an idle thread, or to `finish`.
    void submit(std::function<void(int)> task) {
        std::lock_guard<std::mutex> lock(mutex_);
        tasks_.push_back(std::move(task));
        ++unfinished_, --idle_;
        announce();
    }

    // Thread 0 works until every task is done.
    void finish() {
        ++idle_;
        work(0);
        --idle_;
        if (stopped_) rethrow();
    }

    // Waits for the other threads to end. Whatever their tasks use must live until then.
    void stop() {
        fail(std::make_exception_ptr(Stopped()));
        for (std::thread& thread : threads_) thread.join();
        threads_.clear(), tasks_.clear();
    }

   private:
    using Clock = std::chrono::steady_clock;
    static constexpr std::chrono::milliseconds POLL_INTERVAL{100};
    // Waking a thread takes longer than most gaps between two loops.
    static constexpr std::chrono::microseconds SPIN{200};

    struct Stopped {};

    struct Loop {
        std::function<void(i64, int)> body;
        i64 count;
        std::atomic<i64> next{0};
        int helpers = 0;
    };

    void share(int thread, i64 count, std::function<void(i64, int)> body) {
        Loop loop{std::move(body), count};
        std::unique_lock<std::mutex> lock(mutex_);
        loops_.push_back(&loop);
        announce();
        unlocked(lock, [&] { run(loop, thread); });
        loops_.erase(std::find(loops_.begin(), loops_.end(), &loop));
        while (loop.helpers) wait(lock, thread);
        lock.unlock();
        if (stopped_) rethrow();
    }

    void run(Loop& loop, int thread) {
        for (i64 index; (index = loop.next++) < loop.count;) check(thread), loop.body(index, thread);
    }

    void work(int thread) {
        std::unique_lock<std::mutex> lock(mutex_);
        while (!stopped_ && (thread || unfinished_)) {
            auto open = std::find_if(loops_.begin(), loops_.end(), [](Loop* loop) { return loop->next < loop->count; });
            if (!tasks_.empty()) {
                std::function<void(int)> task = std::move(tasks_.back());
                tasks_.pop_back();
                unlocked(lock, [&] { task(thread), task = nullptr; });
                ++idle_;
                if (!--unfinished_) announce();
            } else if (open != loops_.end()) {
                Loop& loop = **open;
                ++loop.helpers;
                unlocked(lock, [&] { run(loop, thread); });
                if (!--loop.helpers) announce();
            } else {
                wait(lock, thread);
            }
        }
    }

    template <class Work>
    void unlocked(std::unique_lock<std::mutex>& lock, Work work) {
        lock.unlock();
        try {
            work();
        } catch (...) {
            fail(std::current_exception());
        }
        lock.lock();
    }

    // Until something is announced, or it is time to poll.
    void wait(std::unique_lock<std::mutex>& lock, int thread) {
        u64 seen = news_;
        unlocked(lock, [&] {
            for (auto end = Clock::now() + SPIN; news_ == seen && Clock::now() < end;) std::this_thread::yield();
            if (!stopped_) check(thread);
        });
        if (news_ == seen) changed_.wait_for(lock, POLL_INTERVAL);
    }

    // Under the lock.
    void announce() {
        ++news_;
        changed_.notify_all();
        if (started_ || stopped_) return;
        started_ = true;
        try {
            for (int thread = 1; thread < n_threads_; ++thread) threads_.emplace_back([this, thread] { work(thread); });
        } catch (const std::exception&) {  // fewer threads do the same work
            idle_ -= n_threads_ - 1 - (int)threads_.size();
        }
    }

    void fail(std::exception_ptr error) {
        std::lock_guard<std::mutex> lock(mutex_);
        if (!stopped_) error_ = error, stopped_ = true;
        announce();
    }

    [[noreturn]] void rethrow() { std::rethrow_exception(error_); }

    const int n_threads_;
    std::atomic<int> idle_;  // less the tasks that wait
    std::function<void()> poll_;
    Clock::time_point next_poll_ = Clock::now() + POLL_INTERVAL;
    std::mutex mutex_;
    std::condition_variable changed_;
    std::atomic<u64> news_{0};
    std::atomic<bool> stopped_{false};
    std::exception_ptr error_;
    bool started_ = false;
    int unfinished_ = 0;
    std::vector<std::thread> threads_;
    std::vector<Loop*> loops_;
    std::vector<std::function<void(int)>> tasks_;
};
