package main

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// callers is how many wait for replies at once, unless a row says otherwise.
	callers      = 64
	payloadBytes = 256
	warmUp       = 500 * time.Millisecond
)

// payloads are JSON objects of random text, so that no store gains by compressing them.
var payloads = func() (all [4096]string) {
	for i := range all {
		text := `{"text":"`
		for len(text) < payloadBytes {
			text += rand.Text()
		}
		all[i] = text[:payloadBytes-2] + `"}`
	}
	return all
}()

func payload(caller, n int) string { return payloads[(caller*61+n)%len(payloads)] }

// check ends the benchmark at an error: a figure counts only if every operation succeeded.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func expect[T comparable](got, want T) {
	if got != want {
		panic(fmt.Sprintf("got %v, and expected %v", got, want))
	}
}

// rate returns a measurement of how often some callers, each waiting for its reply, can do an operation in a second.
func (s *stage) rate(callers int, do func(caller, n int)) func() float64 {
	counts := make([]int, callers)
	run := func(length time.Duration) float64 {
		var all sync.WaitGroup
		var over atomic.Bool
		var done atomic.Int64
		began, cpu := time.Now(), s.cpu()
		time.AfterFunc(length, func() { over.Store(true) })
		for caller := range callers {
			all.Go(func() {
				n := counts[caller]
				for ; !over.Load(); n++ {
					do(caller, n)
				}
				done.Add(int64(n - counts[caller]))
				counts[caller] = n
			})
		}
		all.Wait()
		s.cpuPerOperation = (s.cpu() - cpu) / float64(done.Load())
		return float64(done.Load()) / time.Since(began).Seconds()
	}
	return func() float64 {
		run(warmUp)
		return run(s.length)
	}
}

// latency returns a measurement of the median milliseconds from the start of send to an arrival.
func (s *stage) latency(arrivals <-chan time.Time, send func(n int)) func() float64 {
	return func() float64 {
		var times []float64
		s.rate(1, func(_, n int) {
			began := time.Now()
			send(n)
			select {
			case at := <-arrivals:
				times = append(times, at.Sub(began).Seconds()*1000)
			case <-s.ctx.Done():
				panic(s.ctx.Err())
			}
		})()
		return median(times)
	}
}

// exchange makes a request that must succeed, and returns the response's body.
func (s *stage) exchange(via http.RoundTripper, method, url, authorization, body string) string {
	request := must(http.NewRequestWithContext(s.ctx, method, url, strings.NewReader(body)))
	request.Header = http.Header{"Authorization": {authorization}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	response := must(via.RoundTrip(request))
	text := string(must(io.ReadAll(response.Body)))
	check(response.Body.Close())
	if response.StatusCode != http.StatusOK {
		panic(response.Status + ": " + text)
	}
	return text
}

func newTransport() *http.Transport {
	return &http.Transport{MaxIdleConnsPerHost: 2 * callers, DisableCompression: true}
}
