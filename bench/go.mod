module github.com/itx/itx/bench

go 1.26.0

require github.com/nats-io/nats.go v1.56.0
