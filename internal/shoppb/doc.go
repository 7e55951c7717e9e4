// Package shoppb holds the Protobuf events of tests and benchmarks.
package shoppb

import _ "embed"

//go:generate protoc --go_out=. --go_opt=paths=source_relative shop.proto

// Source is the text of shop.proto, as a schema registry would hold it.
//
//go:embed shop.proto
var Source string
