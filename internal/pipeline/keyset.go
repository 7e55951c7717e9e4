package pipeline

import "hash/maphash"

// keySet remembers the hashes of the keys loaded so far. A key that it does not
// have is certainly new, so a table can be loaded with no index to look it up in.
type keySet struct {
	seed  maphash.Seed
	slots []uint64 // open addressing; 0 is free
	count int
	limit int // slots
}

func newKeySet(bytes int) *keySet {
	return &keySet{seed: maphash.MakeSeed(), slots: make([]uint64, 1024), limit: bytes / 8}
}

// add reports whether the key is certainly new. A full set can say that of none.
func (s *keySet) add(key []byte) bool {
	if s.count >= len(s.slots)/4*3 {
		if 2*len(s.slots) > s.limit {
			return false
		}
		old := s.slots
		s.slots, s.count = make([]uint64, 2*len(old)), 0
		for _, hash := range old {
			if hash != 0 {
				s.insert(hash)
			}
		}
	}
	return s.insert(max(maphash.Bytes(s.seed, key), 1))
}

func (s *keySet) insert(hash uint64) bool {
	mask := uint64(len(s.slots) - 1)
	for i := hash & mask; s.slots[i] != hash; i = (i + 1) & mask {
		if s.slots[i] == 0 {
			s.slots[i] = hash
			s.count++
			return true
		}
	}
	return false
}
