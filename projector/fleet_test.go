package projector_test

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ratchet/ratchet/internal/sandbox"
	"github.com/ratchet/ratchet/internal/sandbox/testenv"
	"github.com/ratchet/ratchet/internal/store"
	"github.com/ratchet/ratchet/internal/world"
	"github.com/ratchet/ratchet/internal/world/items"
	"github.com/ratchet/ratchet/projector"
	"github.com/ratchet/ratchet/schema"
)

// instance is a service that runs in the test's process.
type instance struct {
	*projector.Projector
	stop func()
}

func newInstance(w *world.World, config projector.Config, declarations ...schema.Declaration) *instance {
	config.Brokers, config.DatabaseURL, config.SessionTimeout = w.Kafka.Addrs, w.DB, 4*time.Second
	config.Logger = hclog.New(&hclog.LoggerOptions{Output: w.T.Output(), Level: hclog.Warn})
	p, err := projector.New(config, declarations...)
	require.NoError(w.T, err)
	w.T.Cleanup(p.Close)
	return &instance{Projector: p}
}

func (i *instance) start(t *testing.T) *instance {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, i.Run(ctx)) })
	i.stop = func() { cancel(); running.Wait() }
	t.Cleanup(i.stop)
	return i
}

func startInstance(w *world.World) *instance {
	return newInstance(w, projector.Config{}, items.First(w.Topic)).start(w.T)
}

func (i *instance) applied(t require.TestingT) int64 {
	projection, err := i.Projection("items")
	require.NoError(t, err)
	return projection.Counts().Applied
}

func itemsNamed(name, topic string) schema.Declaration {
	declaration := items.First(topic)
	declaration.Name = name
	return declaration
}

func soon(t *testing.T, check func(t *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, world.Patience, 50*time.Millisecond)
}

// consumerGroup is the group of the world's database, once that is built.
func consumerGroup(w *world.World) (name string) {
	w.Await("SELECT count(*) > 0 FROM _ratchet.installation", "t")
	db, err := store.Open(w.DB, 1)
	require.NoError(w.T, err)
	defer db.Close()
	suffix, err := db.Identity(w.T.Context())
	require.NoError(w.T, err)
	soon(w.T, func(t *assert.CollectT) {
		groups, err := w.Kafka.Admin.ListGroups(w.T.Context())
		require.NoError(t, err)
		i := slices.IndexFunc(groups.Groups(), func(group string) bool { return strings.Contains(group, suffix) })
		require.GreaterOrEqual(t, i, 0, "no group in %v has %s", groups.Groups(), suffix)
		name = groups.Groups()[i]
	})
	return name
}

// awaitShares waits until the group's members have these numbers of partitions.
func awaitShares(w *world.World, want ...int) {
	w.T.Helper()
	group := consumerGroup(w)
	soon(w.T, func(t *assert.CollectT) {
		groups, err := w.Kafka.Admin.DescribeGroups(w.T.Context(), group)
		require.NoError(t, err)
		require.Equal(t, "Stable", groups[group].State)
		var shares []int
		for _, member := range groups[group].Members {
			assignment, ok := member.Assigned.AsConsumer()
			require.True(t, ok && len(assignment.Topics) == 1)
			shares = append(shares, len(assignment.Topics[0].Partitions))
		}
		assert.ElementsMatch(t, want, shares)
	})
}

func TestInstancesJoinAndLeave(t *testing.T) {
	t.Parallel()
	w := world.New(t, 4)
	publish := func(version int64) {
		w.Fill(40, version, 4)
		w.Await("SELECT count(*), min(version) FROM items", fmt.Sprint("40 ", version))
	}
	first := startInstance(w)
	awaitShares(w, 4)
	publish(1)

	second := startInstance(w)
	awaitShares(w, 2, 2)
	publish(2)
	soon(t, func(t *assert.CollectT) {
		assert.Equal(t, []int64{60, 20}, []int64{first.applied(t), second.applied(t)})
	})

	first.stop()
	awaitShares(w, 4)
	publish(3)
	soon(t, func(t *assert.CollectT) { assert.EqualValues(t, 60, second.applied(t)) })
	assert.Len(t, w.First().Status().Writers, 1)
}

func TestNewPartitionsArePickedUpWhileRunning(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	startInstance(w)
	awaitShares(w, 1)
	w.Kafka.Grow(w.Topic, 3)
	w.Fill(30, 1, 3)
	w.Await("SELECT count(*) FROM items", "30")
	awaitShares(w, 3)
}

func TestTwoDatabasesOnOneTopicEachGetEverything(t *testing.T) {
	t.Parallel()
	w := world.New(t, 4)
	other := *w
	other.DB = testenv.Database(t)
	startInstance(w)
	startInstance(&other)
	awaitShares(w, 4)
	awaitShares(&other, 4)
	w.Fill(40, 1, 4)
	w.Await("SELECT count(*) FROM items", "40")
	other.Await("SELECT count(*) FROM items", "40")
}

func TestKafkasToolsSeeTheLag(t *testing.T) {
	t.Parallel()
	w := world.New(t, 2)
	awaitLag := func(want int64) {
		group := consumerGroup(w)
		soon(t, func(c *assert.CollectT) {
			lags, err := w.Kafka.Admin.Lag(t.Context(), group)
			require.NoError(c, err)
			require.Len(c, lags[group].Lag[w.Topic], 2)
			assert.Equal(c, want, lags[group].Lag.Total())
		})
	}
	w.Fill(10, 1, 2)
	service := startInstance(w)
	awaitLag(0)
	service.stop()
	w.Fill(10, 2, 2)
	awaitLag(10)
	startInstance(w)
	awaitLag(0)
}

func TestFiftyProjectionsShareABoundedPool(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	// PostgreSQL itself holds the service to its bound: one connection more would be refused, and retried.
	role := "pool_" + w.Topic
	w.SQL(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD 'pool' CONNECTION LIMIT 4; GRANT ALL ON SCHEMA public TO %[1]s; GRANT ALL ON DATABASE %s TO %[1]s",
		role, w.SQL("SELECT current_database()")[0]))
	t.Cleanup(func() { w.SQL("DROP OWNED BY " + role + " CASCADE; DROP ROLE " + role) })
	limited := withURL(w, func(u *url.URL) { u.User = url.UserPassword(role, "pool") })

	views := map[string]schema.Declaration{}
	for n := range 50 {
		views[fmt.Sprint("TABLE items_", n)] = itemsNamed(fmt.Sprint("items_", n), w.Topic)
	}
	all := "SELECT count(*), min(version) FROM (" + strings.Join(slices.Collect(maps.Keys(views)), " UNION ALL ") + ") every"
	w.Fill(10, 1, 1)
	service := newInstance(limited, projector.Config{MaxConnections: 4}, slices.Collect(maps.Values(views))...).start(t)
	require.Eventually(t, service.Ready, world.Patience, 50*time.Millisecond)
	w.Fill(10, 2, 1)
	w.Await(all, "500 2")

	_, metrics := fetch(t, service.Handler(), "/metrics")
	for n := range 50 {
		assert.Contains(t, metrics, fmt.Sprintf("ratchet_retries_total{projection=\"items_%d\"} 0\n", n))
	}
}

func withURL(w *world.World, change func(*url.URL)) *world.World {
	u, err := url.Parse(w.DB)
	require.NoError(w.T, err)
	change(u)
	changed := *w
	changed.DB = u.String()
	return &changed
}

func TestStuckProjectionsDoNotHoldUpTheOthers(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	entered, release := make(chan struct{}), make(chan struct{})
	enter := sync.OnceFunc(func() { close(entered) })
	hanging := items.Declare(w.Topic, 1, func(e items.Event) items.Item { enter(); <-release; return items.Row(e) })
	hanging.Name = "hanging"
	service := newInstance(w, projector.Config{}, items.First(w.Topic), hanging, itemsNamed("locked", w.Topic)).start(t)
	unblock := sync.OnceFunc(func() { close(release) })
	defer unblock()
	require.Eventually(t, service.Ready, world.Patience, 50*time.Millisecond)

	lock := w.Session("BEGIN; LOCK locked")
	w.Fill(1000, 1, 1)
	<-entered
	w.Await("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'", "1")
	w.Fill(1000, 2, 1)
	w.Await("SELECT count(*), min(version) FROM items", "1000 2")

	unblock()
	require.NoError(t, lock.Close(t.Context()))
	w.Await("SELECT count(*), min(version) FROM (TABLE hanging UNION ALL TABLE locked) stuck", "2000 2")
}

func TestASuccessorEndsTheBackendOfAFrozenWriter(t *testing.T) {
	t.Parallel()
	w := world.New(t, 1)
	w.First().CatchUp()
	var proxy *sandbox.Proxy
	behindProxy := withURL(w, func(u *url.URL) {
		var err error
		proxy, err = sandbox.StartProxy(u.Host, 0)
		require.NoError(t, err)
		u.Host = proxy.Addr()
	})
	defer proxy.Close()

	// The writer has moved its checkpoint and is about to COPY when it falls silent.
	w.Fill(5000, 1, 1)
	lock := w.Session("BEGIN; LOCK " + w.Table("served") + " IN SHARE MODE")
	behindProxy.First().Start("run", "--until-caught-up")
	const copying = "FROM pg_stat_activity WHERE datname = current_database() AND query ILIKE 'COPY%' AND state <> 'idle'"
	w.Await("SELECT wait_event "+copying, "relation")
	proxy.Silence()
	require.NoError(t, lock.Close(t.Context()))
	w.Await("SELECT wait_event "+copying, "ClientRead")

	assert.Contains(t, w.First().CatchUp().Stderr, "ended the backend of a frozen writer")
	w.Expect("SELECT count(*) "+copying, "0")
	w.Expect("SELECT count(*) FROM items", "5000")
}

func TestNoGoroutineOutlivesAProjector(t *testing.T) {
	t.Parallel()
	w := world.New(t, 2)
	// Goroutines inherit labels, which tells the service's from the broker's and other tests'.
	labelled := func() (stacks []string) {
		var profile strings.Builder
		assert.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
		return slices.DeleteFunc(strings.Split(profile.String(), "\n\n"), func(stack string) bool { return !strings.Contains(stack, w.Topic) })
	}
	asService := func(work func()) {
		pprof.Do(t.Context(), pprof.Labels("service", w.Topic), func(context.Context) { work() })
	}
	var service *instance
	asService(func() { service = startInstance(w) })
	awaitShares(w, 2)
	w.Fill(10, 1, 2)
	w.Await("SELECT count(*) FROM items", "10")
	asService(func() { fetch(t, service.Handler(), "/") })
	require.NotEmpty(t, labelled())

	service.stop()
	service.Close()
	soon(t, func(t *assert.CollectT) { assert.Empty(t, labelled()) })
}
