// Package gopool reuses goroutines. Growing a new goroutine's stack costs a short call about a tenth of its time.
package gopool

import "time"

// lingerFor is how long a goroutine that has done a job stays for others.
const lingerFor = 100 * time.Millisecond

// A Pool runs each job at once, in a goroutine that an earlier job has left if there is one. Make it with no buffer.
type Pool chan func()

// Go starts a job. A goroutine that it starts stays for no other once ended is closed.
func (p Pool) Go(job func(), ended <-chan struct{}) {
	select {
	case p <- job:
	default:
		go p.work(job, ended)
	}
}

func (p Pool) work(job func(), ended <-chan struct{}) {
	job()
	leave := time.NewTimer(lingerFor)
	defer leave.Stop()
	for {
		select {
		case job := <-p:
			job()
		case <-leave.C:
			return
		case <-ended:
			return
		}
	}
}
