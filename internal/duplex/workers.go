package duplex

import "time"

// lingerFor is how long a goroutine that has answered a call stays for others.
const lingerFor = 100 * time.Millisecond

// workers run each job at once, in a goroutine that an earlier job has left if there is one. Growing a new
// goroutine's stack costs a short call about a tenth of its time.
type workers chan func()

func (w workers) do(job func(), ended <-chan struct{}) {
	select {
	case w <- job:
	default:
		go w.work(job, ended)
	}
}

func (w workers) work(job func(), ended <-chan struct{}) {
	job()
	leave := time.NewTimer(lingerFor)
	defer leave.Stop()
	for {
		select {
		case job := <-w:
			job()
		case <-leave.C:
			return
		case <-ended:
			return
		}
	}
}
