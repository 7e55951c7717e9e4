// Package outside tests Ratchet as people get it: as a dependency, from go
// install, from a release archive and through the tutorial.
//
// Its tests build whole programs, and need git, bash, psql and kcat:
//
//	go test -tags outside -count=1 ./internal/outside
package outside
