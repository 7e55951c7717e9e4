// Package projections declares the projections of the stock ratchet binary.
package projections

import "github.com/ratchet/ratchet/schema"

// All returns every stock projection.
func All() []schema.Declaration {
	return []schema.Declaration{CustomerShippingProfiles(), ProductSearchView()}
}
