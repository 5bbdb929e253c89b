import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.rmi.server.RMIServerSocketFactory;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;
import java.util.function.ToLongFunction;
import javax.management.MBeanServerConnection;
import javax.management.ObjectName;
import javax.management.remote.JMXConnectorFactory;
import javax.management.remote.JMXConnectorServer;
import javax.management.remote.JMXConnectorServerFactory;
import javax.management.remote.JMXServiceURL;

/** A JVM to be watched, or with a JMX address the client that watches it. */
public class Jvm {
    /** What a scrape has in common with JMX, besides the threads' states and deadlocks. */
    static final String[][] BEANS = {
        {"java.lang:type=Memory", "HeapMemoryUsage", "NonHeapMemoryUsage", "ObjectPendingFinalizationCount"},
        {"java.lang:type=MemoryPool,*", "Usage", "CollectionUsage"},
        {"java.lang:type=GarbageCollector,*", "CollectionCount", "CollectionTime"},
        {"java.lang:type=Threading", "ThreadCount", "DaemonThreadCount", "PeakThreadCount", "TotalStartedThreadCount"},
        {"java.lang:type=ClassLoading", "LoadedClassCount", "TotalLoadedClassCount", "UnloadedClassCount"},
        {"java.lang:type=Compilation", "TotalCompilationTime"},
        {"java.lang:type=OperatingSystem", "ProcessCpuTime", "OpenFileDescriptorCount", "MaxFileDescriptorCount"},
        {"java.nio:type=BufferPool,*", "MemoryUsed", "TotalCapacity", "Count"},
    };

    static Object kept;
    /** These two are for [[field]] tables. */
    static final LongAdder requests = new LongAdder();
    static final Map<String, String> sessions = new HashMap<>();

    public static void main(String[] arguments) throws Exception {
        ToLongFunction<String> obey = arguments.length == 0 ? serve() : connect(arguments[0]);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) System.out.println(obey.applyAsLong(line));
        System.exit(0);
    }

    static ToLongFunction<String> serve() throws Exception {
        System.setProperty("java.rmi.server.hostname", "127.0.0.1");
        RMIServerSocketFactory onLoopback = port -> new ServerSocket(port, 0, InetAddress.getLoopbackAddress());
        JMXConnectorServer server = JMXConnectorServerFactory.newJMXConnectorServer(
            new JMXServiceURL("service:jmx:rmi://127.0.0.1"),
            Map.of("jmx.remote.rmi.server.socket.factory", onLoopback),
            ManagementFactory.getPlatformMBeanServer());
        server.start();
        System.out.println(server.getAddress());
        return Jvm::obey;
    }

    /** "work" gives how much it got done in a second, and the others their milliseconds. */
    static long obey(String command) {
        long started = System.nanoTime(), done = 0;
        switch (command) {
            case "work":
                for (; System.nanoTime() - started < 1_000_000_000L; done++) {
                    for (int turn = 0; turn < 1000; turn++) kept = new int[16];
                }
                return done;
            case "fill":
                Object[] objects = new Object[30_000_000];
                for (int index = 0; index < objects.length; index++) objects[index] = new int[1];
                kept = objects;
                break;
            case "collect":
                System.gc();
                kept = null;
                break;
            default:
                for (int count = 0; count < 2000; count++) new Thread(() -> { while (true) LockSupport.park(sessions); }).start();
        }
        return (System.nanoTime() - started) / 1_000_000;
    }

    /** Each line is how often to read; the answer is the milliseconds that it took. */
    static ToLongFunction<String> connect(String address) throws Exception {
        MBeanServerConnection jvm = JMXConnectorFactory.connect(new JMXServiceURL(address)).getMBeanServerConnection();
        Map<ObjectName, String[]> wanted = new HashMap<>();
        for (String[] bean : BEANS) {
            for (ObjectName name : jvm.queryNames(new ObjectName(bean[0]), null)) {
                wanted.put(name, java.util.Arrays.copyOfRange(bean, 1, bean.length));
            }
        }
        ThreadMXBean threads = ManagementFactory.getPlatformMXBean(jvm, ThreadMXBean.class);
        return line -> {
            long started = System.nanoTime();
            try {
                for (int turn = Integer.parseInt(line); turn > 0; turn--) {
                    for (Map.Entry<ObjectName, String[]> bean : wanted.entrySet()) jvm.getAttributes(bean.getKey(), bean.getValue());
                    threads.getThreadInfo(threads.getAllThreadIds(), 0);
                    threads.findDeadlockedThreads();
                    threads.findMonitorDeadlockedThreads();
                }
            } catch (Exception error) {
                throw new IllegalStateException(error);
            }
            return (System.nanoTime() - started) / 1_000_000;
        };
    }
}
