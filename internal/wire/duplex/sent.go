package duplex

// AwaitSent returns once all that is queued now has been sent, or the session has ended.
func (p *Peer) AwaitSent() {
	for range 2 { // The frames that are being sent, and then those that wait.
		drained := p.out.drained.Next()
		if p.out.bytes.Load() == 0 {
			return
		}
		select {
		case <-drained:
		case <-p.ctx.Done():
		}
	}
}
