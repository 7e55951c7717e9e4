import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.kafka.common.compress.Compression;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeader;
import org.apache.kafka.common.record.TimestampType;
import org.apache.kafka.common.record.internal.MemoryRecords;

/** Writes one record batch per codec with the builder that KafkaProducer uses. Run by scripts/java-batches. */
public class JavaBatches {
    public static void main(String[] args) throws Exception {
        long time = 1_700_000_000_000L;
        Header[] headers = {
            new RecordHeader("ce_type", utf8("t")), new RecordHeader("empty", utf8("")), new RecordHeader("null", null),
        };
        for (String codec : List.of("gzip", "snappy", "lz4", "zstd")) {
            var batch = MemoryRecords.builder(ByteBuffer.allocate(1 << 20), Compression.of(codec).build(), TimestampType.CREATE_TIME, 40);
            batch.append(time, utf8("plain"), utf8("Gr\u00fc\u00dfe"), headers);
            batch.append(time - 1000, utf8("tombstone"), null);
            batch.append(time - 2000, utf8(""), utf8(""));
            batch.append(time - 3000, null, utf8("several blocks ".repeat(5000)));
            ByteBuffer built = batch.build().buffer();
            byte[] wire = new byte[built.remaining()];
            built.get(wire);
            Files.write(Path.of(args[0], "java-" + codec + ".batch"), wire);
        }
    }

    static byte[] utf8(String text) {
        return text.getBytes(StandardCharsets.UTF_8);
    }
}
