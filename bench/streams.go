package main

import (
	"net/http"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/redis/go-redis/v9"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/testing/testenv"
	"github.com/itx/itx/internal/testing/topology"
)

const (
	syncAlways   = "sync_interval: always"
	replayEvents = 500_000
)

func eventOf(caller, n int) client.EventInput {
	return client.EventInput{Type: "bench", Payload: client.JSON(payload(caller, n))}
}

func appendSDK(shape topology.Shape, count int) side {
	return func(s *stage) func() float64 {
		project := s.itx(shape).connect()
		streams := make([]*client.Stream, count)
		for i := range streams {
			streams[i] = project.Stream("/s" + strconv.Itoa(i))
		}
		return s.rate(callers, func(caller, n int) { must(streams[caller%count].Append(s.ctx, eventOf(caller, n))) })
	}
}

// jetStream returns a connection to a server that has a stream for each subject s0, s1 and so on.
func (s *stage) jetStream(connect func() *nats.Conn, count int) jetstream.JetStream {
	js := must(jetstream.New(connect()))
	for i := range count {
		must(js.CreateStream(s.ctx, jetstream.StreamConfig{Name: "s" + strconv.Itoa(i), Storage: jetstream.FileStorage}))
	}
	return js
}

func appendJetStream(s *stage) func() float64 {
	js := s.jetStream(s.nats(syncAlways), callers)
	return s.rate(callers, func(caller, n int) { must(js.Publish(s.ctx, "s"+strconv.Itoa(caller), []byte(payload(caller, n)))) })
}

func appendRedis(s *stage) func() float64 {
	server := must(testenv.StartRedis(s.ctx, "--appendonly", "yes", "--appendfsync", "always"))
	s.later(server.Stop)
	conn := redis.NewClient(&redis.Options{Addr: server.Addr(), PoolSize: callers, Protocol: 2})
	s.later(conn.Close)
	return s.rate(callers, func(caller, n int) {
		check(conn.XAdd(s.ctx, &redis.XAddArgs{Stream: "s", Values: []string{"bench", payload(caller, n)}}).Err())
	})
}

func appendPostgres(s *stage) func() float64 {
	server := must(testenv.StartPostgres(s.ctx))
	s.later(server.Stop)
	config := must(pgxpool.ParseConfig(must(server.NewDatabase(s.ctx))))
	config.MaxConns = callers
	pool := must(pgxpool.NewWithConfig(s.ctx, config))
	s.later(func() error { pool.Close(); return nil })
	must(pool.Exec(s.ctx, `CREATE TABLE events (stream int, position bigint, created timestamptz DEFAULT now(), type text, payload text, PRIMARY KEY (stream, position))`))
	return s.rate(callers, func(caller, n int) {
		must(pool.Exec(s.ctx, `INSERT INTO events (stream, position, type, payload) VALUES ($1, $2, 'bench', $3)`, caller, n, payload(caller, n)))
	})
}

func (s *stage) appendHTTP(base, token string) func() float64 {
	transport := newTransport()
	return s.rate(callers, func(caller, n int) {
		url := base + "/v1/streams/default/s" + strconv.Itoa(caller) + ":append"
		s.exchange(transport, http.MethodPost, url, "Bearer "+token, `{"events":[{"type":"bench","payload":`+payload(caller, n)+`}]}`)
	})
}

func appendREST(s *stage) func() float64 {
	itx := s.itx(topology.Single)
	return s.appendHTTP(itx.Gateway(0).URL(), itx.token)
}

func appendWorkerd(s *stage) func() float64 { return s.appendHTTP(s.workerd(), "none") }

func tailSDK(s *stage) func() float64 {
	itx := s.itx(topology.Single)
	writer, reader, arrivals := itx.connect().Stream("/s"), itx.connect().Stream("/s"), make(chan time.Time, 1)
	go func() {
		for _, err := range reader.Tail(s.ctx, client.TailOptions{}) {
			if s.ctx.Err() == nil {
				check(err)
				arrivals <- time.Now()
			}
		}
	}()
	return s.latency(arrivals, func(n int) { must(writer.Append(s.ctx, eventOf(0, n))) })
}

func tailJetStream(s *stage) func() float64 {
	connect := s.nats(syncAlways)
	writer, arrivals := s.jetStream(connect, 1), make(chan time.Time, 1)
	reader := must(s.jetStream(connect, 0).OrderedConsumer(s.ctx, "s0", jetstream.OrderedConsumerConfig{}))
	consuming := must(reader.Consume(func(jetstream.Msg) { arrivals <- time.Now() }))
	s.later(func() error { consuming.Stop(); return nil })
	return s.latency(arrivals, func(n int) { must(writer.Publish(s.ctx, "s0", []byte(payload(0, n)))) })
}

// replay returns a measurement of the events a second at which read gets the payloads of all.
func replay(read func() (bytes int)) func() float64 {
	return func() float64 {
		began := time.Now()
		expect(read(), replayEvents*payloadBytes)
		return replayEvents / time.Since(began).Seconds()
	}
}

func replaySDK(s *stage) func() float64 {
	stream := s.itx(topology.Single).connect().Stream("/s")
	batch := make([]client.EventInput, 1000)
	for done := 0; done < replayEvents; done += len(batch) {
		for i := range batch {
			batch[i] = eventOf(0, done+i)
		}
		must(stream.Append(s.ctx, batch...))
	}
	return replay(func() (bytes int) {
		for event, err := range stream.Events(s.ctx, client.Selector{}) {
			check(err)
			bytes += len(event.Payload)
		}
		return bytes
	})
}

func replayJetStream(s *stage) func() float64 {
	js := s.jetStream(s.nats(""), 1)
	for n := range replayEvents {
		if must(js.PublishAsync("s0", []byte(payload(0, n)))); (n+1)%1000 == 0 {
			<-js.PublishAsyncComplete()
		}
	}
	return replay(func() (bytes int) {
		messages := must(must(js.OrderedConsumer(s.ctx, "s0", jetstream.OrderedConsumerConfig{})).Messages(jetstream.PullMaxMessages(10_000)))
		defer messages.Stop()
		for range replayEvents {
			bytes += len(must(messages.Next()).Data())
		}
		return bytes
	})
}
