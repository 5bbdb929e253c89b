import java.io.*;
import java.lang.management.*;
import java.net.*;
import java.nio.ByteBuffer;
import java.util.*;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;
import java.util.function.LongUnaryOperator;

/** Gets into the trouble that each line of standard input names, and answers with one line. Java 8 source. */
public class Incident {
    static final List<Object> kept = new ArrayList<>();
    static volatile long sink;

    public static void main(String[] args) throws Exception {
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line; (line = in.readLine()) != null; ) {
            String[] words = line.split(" ", 3);
            System.out.println(run(words[0], words.length > 1 ? Integer.parseInt(words[1]) : 0, words[words.length - 1]));
        }
    }

    static Object run(String command, int n, String name) throws Exception {
        switch (command) {
            case "heap": leakHeap(); break;
            case "thrash": thrash(); break;
            case "metaspace": leakClasses(); break;
            case "threads": for (int i = 1; i <= n; i++) start(name + i, Incident::park); break;
            case "trickle": start("leaker", () -> leakThreads(name)); break;
            case "buffers": for (int i = 0; i < n; i++) kept.add(ByteBuffer.allocateDirect(1 << 20)); break;
            case "spin": start(name, () -> { while (true) sink++; }); break;
            case "work": return work(n, name);
            case "code": fillCodeCache(); break;
            case "deadlock": deadlock(); break;
            case "safepoint": blockSafepoint(); break;
            case "hog": while (true) kept.add(ByteBuffer.allocateDirect(1 << 20));
            case "listen": kept.add(new ServerSocket(n, 1, InetAddress.getLoopbackAddress())); break;
            case "exit": System.exit(n); break;
            default: throw new IllegalArgumentException(command);
        }
        return "done";
    }

    static void start(String name, Runnable work) {
        Thread thread = new Thread(null, work, name, 256 << 10);
        thread.setDaemon(true);
        thread.start();
    }

    static void park() {
        while (true) LockSupport.park();
    }

    /** The share of their limits that the pools whose names hold this text use together. */
    static double usage(String text) {
        double used = 0, max = 0;
        for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
            if (!pool.getName().contains(text)) continue;
            used += pool.getUsage().getUsed();
            max += pool.getUsage().getMax();
        }
        return used / max;
    }

    static void leakHeap() {
        while (usage("Tenured") < 0.93) {
            for (int i = 0; i < 100; i++) kept.add(new byte[10000]);
            System.gc();
        }
    }

    /** Spends half of its time in full collections. */
    static void thrash() {
        for (int i = 0; i < 300000; i++) kept.add(new Object());
        start("allocator", () -> {
            while (true) {
                long started = System.nanoTime();
                System.gc();
                LockSupport.parkNanos(System.nanoTime() - started);
            }
        });
    }

    static void leakThreads(String name) {
        for (int i = 1000; i < 3000; i++) {
            start(name + i, Incident::park);
            LockSupport.parkNanos(1000000000L);
        }
    }

    /** Has a thread use n ms of CPU time and then stay. Returns the seconds that the JVM counts for it. */
    static double work(int n, String name) throws Exception {
        ThreadMXBean threads = ManagementFactory.getThreadMXBean();
        CountDownLatch done = new CountDownLatch(1);
        long[] nanoseconds = {0};
        start(name, () -> {
            while (nanoseconds[0] < n * 1000000L) nanoseconds[0] = threads.getCurrentThreadCpuTime();
            done.countDown();
            park();
        });
        done.await();
        return nanoseconds[0] / 1e9;
    }

    public static class Work implements LongUnaryOperator {
        public long applyAsLong(long value) {
            for (int i = 0; i < 200; i++) value = Long.toString(value * 31 + i).hashCode();
            return value;
        }
    }

    /** Each loader has a copy of Work of its own, as each redeployment of an application does. */
    static class Loader extends ClassLoader {
        static final byte[] BYTES = new byte[1 << 14];
        static final int LENGTH = readClass();

        static int readClass() {
            int length = 0;
            try (InputStream in = Incident.class.getResourceAsStream("Incident$Work.class")) {
                for (int n; (n = in.read(BYTES, length, BYTES.length - length)) > 0; ) length += n;
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
            return length;
        }

        Class<?> copy() {
            return defineClass(null, BYTES, 0, LENGTH);
        }
    }

    static void leakClasses() {
        try {
            while (true) kept.add(new Loader().copy());
        } catch (OutOfMemoryError e) {
            // The service lives on, as most do.
        }
    }

    static void fillCodeCache() throws Exception {
        while (usage("Code") < 0.9) {
            LongUnaryOperator work = (LongUnaryOperator) new Loader().copy().getConstructor().newInstance();
            kept.add(work);
            for (int i = 0; i < 300; i++) sink = work.applyAsLong(i);
        }
    }

    static void deadlock() {
        Object[] locks = {new Object(), new Object()};
        CountDownLatch holding = new CountDownLatch(2);
        for (int first : new int[] {0, 1}) {
            start("transfer-" + first, () -> {
                synchronized (locks[first]) {
                    holding.countDown();
                    while (holding.getCount() > 0) Thread.yield();
                    synchronized (locks[1 - first]) { sink++; }
                }
            });
        }
    }

    /** Once compiled, a loop over an int has no place at which the JVM can stop its thread. */
    static long count(int n) {
        long value = 1;
        for (int i = 0; i < n; i++) value = value * 31 % 1000003 % (i | 1) + i;
        return value;
    }

    static void blockSafepoint() throws Exception {
        for (int i = 0; i < 30000; i++) sink = count(100);
        start("counter", () -> { while (true) sink = count(Integer.MAX_VALUE); });
        Thread.sleep(200);
        start("collector", () -> { LockSupport.parkNanos(200000000L); System.gc(); });
    }
}
