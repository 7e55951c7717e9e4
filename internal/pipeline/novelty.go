package pipeline

// novelty notices a log in which every event has a new key, where looking keys
// up is wasted work. A wrong guess is safe: the primary key rejects the batch,
// which is then read again.
type novelty struct {
	run     int // events in a row whose keys were new
	setback int // wrong guesses so far; each makes the next wait for a much longer run
}

func (n *novelty) expectsNewKeys() bool { return n.run >= 10_000<<(3*n.setback) }

func (n *novelty) saw(newKey bool) {
	if n.run++; !newKey {
		n.run = 0
	}
}

func (n *novelty) wrong() { n.run, n.setback = 0, min(n.setback+1, 10) }
