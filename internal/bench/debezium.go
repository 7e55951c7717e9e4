package main

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// encodeChange writes an update as Debezium's PostgreSQL connector does.
func encodeChange(s snapshot, r *kgo.Record) {
	c := newCustomer(s)
	at, lsn := c.UpdatedAt, c.UpdatedAt.UnixMilli()
	times := fmt.Sprintf(`"ts_ms":%d,"ts_us":%d,"ts_ns":%d`, at.UnixMilli(), at.UnixMicro(), at.UnixNano())
	r.Key = fmt.Appendf(nil, `{"customerId":%q}`, c.CustomerID)
	r.Value = fmt.Appendf(nil, `{"before":null,"after":%s,"source":{"version":"3.5.0.Final","connector":"postgresql",`+
		`"name":"shop","snapshot":"false","db":"shop","sequence":"[\"%[2]d\",\"%[2]d\"]",%[3]s,"schema":"public",`+
		`"table":"customers","txId":%[4]d,"lsn":%[2]d,"xmin":null},"transaction":null,"op":"u",%[3]s}`,
		mustJSON(c), lsn, times, lsn%1e9)
}

const changeKeySchema = `{"type":"struct","fields":[{"type":"string","optional":false,"field":"customerId"}],"optional":false,"name":"shop.public.customers.Key"}`

var changeSchema = sync.OnceValue(func() string {
	fields := func(kind, names string) (list []string) {
		for name := range strings.FieldsSeq(names) {
			list = append(list, fmt.Sprintf(`{"type":%q,"optional":true,"field":%q}`, kind, name))
		}
		return list
	}
	object := func(rest string, fields ...[]string) []string {
		return []string{fmt.Sprintf(`{"type":"struct","fields":[%s],"optional":true,%s}`, strings.Join(slices.Concat(fields...), ","), rest)}
	}
	row := slices.Concat(fields("string", "customerId name email line1 city postalCode country"), fields("int64", "version"),
		[]string{`{"type":"string","optional":true,"name":"io.debezium.time.ZonedTimestamp","version":1,"field":"updatedAt"}`})
	return object(`"name":"shop.public.customers.Envelope","version":2`,
		object(`"name":"shop.public.customers.Value","field":"before"`, row),
		object(`"name":"shop.public.customers.Value","field":"after"`, row),
		object(`"name":"io.debezium.connector.postgresql.Source","field":"source"`,
			fields("string", "version connector name snapshot db sequence schema table"), fields("int64", "ts_ms ts_us ts_ns txId lsn xmin")),
		object(`"name":"event.block","field":"transaction"`, fields("string", "id"), fields("int64", "total_order data_collection_order")),
		fields("string", "op"), fields("int64", "ts_ms ts_us ts_ns"))[0]
})
