package modeltest

import (
	"context"
	"fmt"
	"strings"

	"github.com/ratchet/ratchet/internal/model"
	"github.com/ratchet/ratchet/schema"
)

// Print shows what a projection makes of each record, for examples.
func Print[Row any](projection schema.Projection[Row], records ...schema.Record) {
	models, err := model.Compile(projection)
	if err != nil {
		fmt.Println(err)
		return
	}
	m := models[0]
	for _, rec := range records {
		var row Row
		change, _, err := m.NewDecoder(0).Decode(context.Background(), &rec, nil)
		if err == nil {
			err = m.Scan(change.Row, &row)
		}
		switch key := strings.Join(m.KeyText(change.Key), " "); {
		case err != nil:
			fmt.Println(err)
		case change.Op == model.Upsert:
			fmt.Printf("upsert %+v\n", row)
		case change.Op == model.Delete:
			fmt.Println("delete", key, "at version", m.VersionText(change.Version))
		case change.Op == model.Tombstone:
			fmt.Println("tombstone", key)
		default:
			fmt.Println("ignore")
		}
	}
}
