// Runs one command per line of standard input, and answers each with the runtime's own readings, in the order of
// `SERIES` in dotnet.rs. Nothing is allocated after they are taken, so they still hold when the answer arrives.
using System;
using System.Buffers.Text;
using System.Collections.Generic;
using System.Diagnostics;
using System.Diagnostics.Metrics;
using System.IO;
using System.Reflection.Emit;
using System.Runtime;
using System.Threading;
using System.Threading.Tasks;

static class Runtime {
    static readonly Stream output = Console.OpenStandardOutput();
    static readonly byte[] answer = new byte[1024];
    static readonly List<object> kept = new();
    static readonly ManualResetEventSlim released = new();
    static int length;
    static long exceptions;
    static volatile object sink;

    static void Main() {
        AppDomain.CurrentDomain.FirstChanceException += (_, _) => Interlocked.Increment(ref exceptions);
        Console.WriteLine("ready");
        for (string line; (line = Console.ReadLine()) != null;) {
            string[] words = line.Split(' ');
            string text = Run(words[0], words.Length > 1 ? int.Parse(words[1]) : 0);
            if (text != null) Console.WriteLine(text);
            else Report();
        }
    }

    static string Run(string command, int n) {
        switch (command) {
            case "read": break;
            case "garbage": Garbage(n); break;
            case "keep":
                for (int i = 0; i < n; i++) kept.AddRange(new object[] { new byte[900], new byte[300_000], GC.AllocateArray<byte>(5000, pinned: true) });
                break;
            case "chain": for (int i = 0; i < n * 1_000_000; i++) sink = Tuple.Create(sink); break;
            case "gc": GC.Collect(n); break;
            case "gc-later": Start(() => { Thread.Sleep(n); GC.Collect(); }); break;
            case "throw": for (int i = 0; i < n; i++) Throw(); break;
            case "contend": for (int i = 0; i < n; i++) Contend(stays: i % 2 == 0); break;
            case "work": Parallel.For(0, n, _ => Task.Run(() => { }).Wait()); break;
            case "timers": for (int i = 0; i < n; i++) kept.Add(new Timer(_ => { }, null, 3_600_000, -1)); break;
            case "assemblies":
                for (int i = 0; i < n; i++) AssemblyBuilder.DefineDynamicAssembly(new("Dynamic" + i), AssemblyBuilderAccess.Run);
                break;
            case "threads": for (int i = 0; i < n; i++) Start(() => Thread.Sleep(-1)); break;
            case "starve": Starve(n); break;
            case "release": released.Set(); break;
            case "load": for (int i = 0; i < n; i++) Start(Load); break;
            case "version": return Environment.Version.ToString();
            case "usage":
                Process self = Process.GetCurrentProcess();
                return $"{self.UserProcessorTime.Ticks} {self.PrivilegedProcessorTime.Ticks} {Environment.WorkingSet}";
            case "instruments": return Instruments();
            case "throughput":
                long rounds = 0;
                for (Stopwatch watch = Stopwatch.StartNew(); watch.ElapsedMilliseconds < n; rounds++) Garbage(1);
                return rounds.ToString();
            default: throw new ArgumentException(command);
        }
        return null;
    }

    static void Start(ThreadStart work) => new Thread(work, 256 << 10) { IsBackground = true }.Start();

    static void Garbage(int mebibytes) {
        for (int i = 0; i < mebibytes << 10; i++) sink = new byte[1000];
    }

    static void Throw() {
        try { throw new InvalidOperationException(); } catch (InvalidOperationException) { }
    }

    // The runtime keeps the counts of threads that have ended apart from those that stay.
    static void Contend(bool stays) {
        object gate = new();
        lock (gate) {
            long before = Monitor.LockContentionCount;
            Start(() => { lock (gate) { } if (stays) Thread.Sleep(-1); });
            while (Monitor.LockContentionCount == before) Thread.Sleep(1);
        }
    }

    // Blocks every thread of the pool, with n items in the shared queue and n in each thread's own.
    static void Starve(int n) {
        ThreadPool.GetMinThreads(out int workers, out int ports);
        ThreadPool.SetMaxThreads(workers, ports);
        Barrier allBusy = new(workers + 1);
        for (int i = 0; i < workers; i++) {
            ThreadPool.QueueUserWorkItem(_ => {
                allBusy.SignalAndWait();
                for (int item = 0; item < n; item++) ThreadPool.QueueUserWorkItem(_ => { }, 0, preferLocal: true);
                allBusy.SignalAndWait();
                released.Wait();
            });
        }
        allBusy.SignalAndWait();
        allBusy.SignalAndWait();
        for (int item = 0; item < n; item++) ThreadPool.QueueUserWorkItem(_ => { });
    }

    // Collects constantly, and keeps starting and ending threads, timers and work items.
    static void Load() {
        for (int round = 0; !released.IsSet; round++) {
            Garbage(1);
            lock (kept) Throw();
            using Timer timer = new(_ => { }, null, 60_000, -1);
            Task.Run(() => sink = new byte[100_000]).Wait();
            if (round % 8 == 0) GC.Collect(round % 3);
            if (round % 32 == 0) Start(() => { lock (kept) sink = new byte[100]; });
        }
    }

    // Each of the meter's instruments as name, unit and attributes.
    static string Instruments() {
        SortedSet<string> found = new();
        void Add<T>(Instrument it, T _, ReadOnlySpan<KeyValuePair<string, object>> tags, object __) =>
            found.Add($"{it.Name}|{it.Unit}|{(tags.Length > 0 && tags[0].Key != "error.type" ? $"{tags[0].Key}={tags[0].Value}" : "")}");
        using MeterListener listener = new() { InstrumentPublished = (it, self) => self.EnableMeasurementEvents(it) };
        listener.SetMeasurementEventCallback<long>(Add);
        listener.SetMeasurementEventCallback<double>(Add);
        listener.Start();
        listener.RecordObservableInstruments();
        Throw();
        return string.Join(" ", found);
    }

    static void Report() {
        length = 0;
        Put(AppDomain.CurrentDomain.GetAssemblies().Length);
        GCMemoryInfo last = GC.GetGCMemoryInfo();
        Put(last.Index == 0 ? -1 : last.TotalCommittedBytes);
        foreach (GCGenerationInfo generation in last.GenerationInfo) {
            Put(last.Index == 0 ? -1 : generation.SizeAfterBytes);
            Put(last.Index == 0 ? -1 : generation.FragmentationAfterBytes);
        }
        Put(ThreadPool.ThreadCount);
        Put(ThreadPool.PendingWorkItemCount);
        Put(Timer.ActiveCount);
        Put(Environment.ProcessorCount);
        Put(GC.CollectionCount(0) - GC.CollectionCount(1));
        Put(GC.CollectionCount(1) - GC.CollectionCount(2));
        Put(GC.CollectionCount(2));
        Put(GC.GetTotalPauseDuration().Ticks);
        Put(exceptions);
        Put(Monitor.LockContentionCount);
        Put(ThreadPool.CompletedWorkItemCount);
        Put(GC.GetTotalAllocatedBytes());
        Put(JitInfo.GetCompiledMethodCount());
        Put(JitInfo.GetCompiledILBytes());
        Put(JitInfo.GetCompilationTime().Ticks);
        answer[length - 1] = (byte)'\n';
        output.Write(answer, 0, length);
    }

    static void Put(long value) {
        Utf8Formatter.TryFormat(value, answer.AsSpan(length), out int written);
        length += written;
        answer[length++] = (byte)' ';
    }
}
