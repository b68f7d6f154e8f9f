package sandbox

// Pids returns the processes that are in service for running scripts.
func (p *Pool) Pids() []int {
	p.mu.Lock()
	defer p.mu.Unlock()
	pids := []int{}
	for _, c := range p.allChildren() {
		pids = append(pids, c.cmd.Process.Pid)
	}
	return pids
}

// IdleCompilers returns how many compilers wait for work.
func (p *Pool) IdleCompilers() int {
	p.compilers.mu.Lock()
	defer p.compilers.mu.Unlock()
	return len(p.compilers.idle)
}
