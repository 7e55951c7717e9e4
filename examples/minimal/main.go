// Command minimal keeps the view "customers" in step with the topic "customers".
package main

import (
	"github.com/ratchet/ratchet/cmd"
	"github.com/ratchet/ratchet/schema"
)

// Customer is both the event and the row.
type Customer struct {
	ID      string `json:"id" gorm:"primaryKey"`
	Email   string `json:"email" gorm:"index"`
	Version int64  `json:"version" ratchet:"version"`
}

func main() {
	cmd.Main(schema.Projection[Customer]{Topic: "customers"})
}
