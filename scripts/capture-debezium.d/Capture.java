import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.DriverManager;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;

/** Writes the records that Kafka Connect would publish. Arguments: port, SQL directory, output directory. */
public class Capture {
  static final LinkedBlockingQueue<SourceRecord> arriving = new LinkedBlockingQueue<>();
  static final List<SourceRecord> records = new ArrayList<>();

  public static void main(String[] args) throws Exception {
    Path in = Path.of(args[1]), out = Path.of(args[2]);
    var sql = DriverManager.getConnection("jdbc:postgresql://127.0.0.1:" + args[0] + "/postgres?user=postgres").createStatement();
    sql.execute(Files.readString(in.resolve("snapshot.sql")));

    var settings = new Properties();
    settings.putAll(Map.of(
        "name", "capture",
        "connector.class", "io.debezium.connector.postgresql.PostgresConnector",
        "offset.storage", "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
        "database.hostname", "127.0.0.1",
        "database.port", args[0],
        "database.user", "postgres",
        "database.dbname", "postgres",
        "plugin.name", "pgoutput",
        "topic.prefix", "shop",
        "skipped.operations", "none"));
    var thread = new Thread(DebeziumEngine.create(Connect.class).using(settings).notifying(e -> arriving.add(e.value())).build());
    thread.setDaemon(true);
    thread.start();

    try {
      await(value -> "last".equals(value.getStruct("source").getString("snapshot")));
      for (String line : Files.readAllLines(in.resolve("changes.sql"))) {
        sql.execute(line);
      }
      await(value -> "t".equals(value.getString("op")));
      for (String table : List.of("items", "notes")) {
        write(out.resolve(table + ".wrapped.jsonl"), table, true);
        write(out.resolve(table + ".bare.jsonl"), table, false);
      }
      var rows = new ArrayList<String>();
      for (var result = sql.executeQuery("SELECT items::text FROM items ORDER BY id"); result.next(); ) {
        rows.add(result.getString(1));
      }
      Files.write(out.resolve("items.final.txt"), rows);
    } catch (Exception e) {
      e.printStackTrace();
      System.exit(1);
    }
    System.exit(0);
  }

  static void await(Predicate<Struct> last) throws Exception {
    while (true) {
      SourceRecord record = arriving.poll(2, TimeUnit.MINUTES);
      if (record == null) {
        throw new IllegalStateException("the connector went quiet");
      }
      records.add(record);
      if (record.value() instanceof Struct value && value.schema().field("op") != null && last.test(value)) {
        return;
      }
    }
  }

  static void write(Path file, String table, boolean wrapped) throws Exception {
    var converter = new JsonConverter();
    converter.configure(Map.of("schemas.enable", wrapped), false);
    var lines = new ArrayList<String>();
    for (SourceRecord r : records) {
      if (r.topic().endsWith("." + table)) {
        String key = text(r.key() == null ? null : converter.fromConnectData(r.topic(), r.keySchema(), r.key()));
        String value = text(converter.fromConnectData(r.topic(), r.valueSchema(), r.value()));
        lines.add("{\"key\":" + key + ",\"value\":" + value + "}");
      }
    }
    Files.write(file, lines);
  }

  static String text(byte[] json) {
    return json == null ? "null" : new String(json, StandardCharsets.UTF_8);
  }
}
