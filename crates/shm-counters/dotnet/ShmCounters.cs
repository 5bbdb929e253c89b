// Windows performance counters for Linux, published where shm_exporter finds them.
//
// Add this file to a project, put libshm_counters.so beside the program, and write
// `using ShmCounters;` in place of `using System.Diagnostics;`. It needs only netstandard2.0, and
// uses no generated code, callback or unsafe code, so it can be compiled ahead of time.

using System;
using System.Collections;
using System.Collections.Generic;
using System.Runtime.InteropServices;
using System.Text;
using System.Threading;

#pragma warning disable 1591, 1691, 8600, 8602, 8603, 8604, 8618, 8625 // Comments and nullability, where a project asks for them.

namespace ShmCounters
{
    public enum PerformanceCounterType
    {
        NumberOfItemsHEX32 = 0x00000000,
        NumberOfItemsHEX64 = 0x00000100,
        NumberOfItems32 = 0x00010000,
        NumberOfItems64 = 0x00010100,
        CounterDelta32 = 0x00400400,
        CounterDelta64 = 0x00400500,
        SampleCounter = 0x00410400,
        CountPerTimeInterval32 = 0x00450400,
        CountPerTimeInterval64 = 0x00450500,
        RateOfCountsPerSecond32 = 0x10410400,
        RateOfCountsPerSecond64 = 0x10410500,
        RawFraction = 0x20020400,
        CounterTimer = 0x20410500,
        Timer100Ns = 0x20510500,
        SampleFraction = 0x20C20400,
        CounterTimerInverse = 0x21410500,
        Timer100NsInverse = 0x21510500,
        CounterMultiTimer = 0x22410500,
        CounterMultiTimer100Ns = 0x22510500,
        CounterMultiTimerInverse = 0x23410500,
        CounterMultiTimer100NsInverse = 0x23510500,
        AverageTimer32 = 0x30020400,
        ElapsedTime = 0x30240500,
        AverageCount64 = 0x40020500,
        SampleBase = 0x40030401,
        AverageBase = 0x40030402,
        RawBase = 0x40030403,
        CounterMultiBase = 0x42030500,
    }

    public enum PerformanceCounterCategoryType { Unknown = -1, SingleInstance = 0, MultiInstance = 1 }

    /// <summary>Either way, an instance ends with its process at the latest.</summary>
    public enum PerformanceCounterInstanceLifetime { Global = 0, Process = 1 }

    public class CounterCreationData
    {
        public CounterCreationData() : this("", "", PerformanceCounterType.NumberOfItems32) { }

        public CounterCreationData(string counterName, string counterHelp, PerformanceCounterType counterType)
        {
            CounterName = counterName;
            CounterHelp = counterHelp;
            CounterType = counterType;
        }

        public string CounterName { get; set; }
        public string CounterHelp { get; set; }
        public PerformanceCounterType CounterType { get; set; }
    }

    public class CounterCreationDataCollection : CollectionBase
    {
        public CounterCreationDataCollection() { }
        public CounterCreationDataCollection(CounterCreationData[] value) { AddRange(value); }
        public CounterCreationDataCollection(CounterCreationDataCollection value) { AddRange(value); }

        public CounterCreationData this[int index]
        {
            get { return (CounterCreationData)List[index]; }
            set { List[index] = value; }
        }

        public int Add(CounterCreationData value) { return List.Add(value); }
        public void AddRange(CounterCreationData[] value) { InnerList.AddRange(value); }
        public void AddRange(CounterCreationDataCollection value) { InnerList.AddRange(value); }
        public bool Contains(CounterCreationData value) { return List.Contains(value); }
        public void CopyTo(CounterCreationData[] array, int index) { List.CopyTo(array, index); }
        public int IndexOf(CounterCreationData value) { return List.IndexOf(value); }
        public void Insert(int index, CounterCreationData value) { List.Insert(index, value); }
        public virtual void Remove(CounterCreationData value) { List.Remove(value); }
    }

    /// <summary>A category belongs to one process, which must create it each time that it starts.</summary>
    public sealed class PerformanceCounterCategory
    {
        public PerformanceCounterCategory() : this("") { }
        public PerformanceCounterCategory(string categoryName) : this(categoryName, ".") { }

        public PerformanceCounterCategory(string categoryName, string machineName)
        {
            CategoryName = categoryName;
            MachineName = machineName;
        }

        public string CategoryName { get; set; }
        public string MachineName { get; set; }
        public string CategoryHelp { get { return Category.Require(CategoryName).Help; } }
        public PerformanceCounterCategoryType CategoryType { get { return Category.Require(CategoryName).Type; } }

        public static PerformanceCounterCategory Create(
            string categoryName, string categoryHelp, PerformanceCounterCategoryType categoryType,
            CounterCreationDataCollection counterData)
        {
            Category.Create(categoryName, categoryHelp, categoryType, counterData);
            return new PerformanceCounterCategory(categoryName);
        }

        public static PerformanceCounterCategory Create(
            string categoryName, string categoryHelp, PerformanceCounterCategoryType categoryType,
            string counterName, string counterHelp)
        {
            var counter = new CounterCreationData(counterName, counterHelp, PerformanceCounterType.NumberOfItems32);
            return Create(categoryName, categoryHelp, categoryType, new CounterCreationDataCollection { counter });
        }

        public static PerformanceCounterCategory Create(
            string categoryName, string categoryHelp, CounterCreationDataCollection counterData)
        {
            return Create(categoryName, categoryHelp, PerformanceCounterCategoryType.Unknown, counterData);
        }

        public static PerformanceCounterCategory Create(
            string categoryName, string categoryHelp, string counterName, string counterHelp)
        {
            return Create(categoryName, categoryHelp, PerformanceCounterCategoryType.Unknown, counterName, counterHelp);
        }

        public static void Delete(string categoryName) { Category.Require(categoryName).Delete(); }

        public static bool Exists(string categoryName)
        {
            var category = Category.Find(categoryName);
            return category != null && !category.IsImprovised;
        }

        public static PerformanceCounterCategory[] GetCategories()
        {
            return Category.Names().ConvertAll(it => new PerformanceCounterCategory(it)).ToArray();
        }

        public static bool Exists(string categoryName, string machineName) { return Exists(categoryName); }

        public static bool CounterExists(string counterName, string categoryName)
        {
            return Category.Require(categoryName).Declared(counterName) != null;
        }

        public static bool InstanceExists(string instanceName, string categoryName)
        {
            return Category.Require(categoryName).Has(instanceName);
        }

        public static bool CounterExists(string counterName, string categoryName, string machineName)
        {
            return CounterExists(counterName, categoryName);
        }

        public static bool InstanceExists(string instanceName, string categoryName, string machineName)
        {
            return InstanceExists(instanceName, categoryName);
        }

        public PerformanceCounter[] GetCounters() { return GetCounters(""); }

        public PerformanceCounter[] GetCounters(string instanceName)
        {
            var names = Category.Require(CategoryName).CounterNames();
            return names.ConvertAll(it => new PerformanceCounter(CategoryName, it, instanceName)).ToArray();
        }

        public bool CounterExists(string counterName) { return CounterExists(counterName, CategoryName); }
        public bool InstanceExists(string instanceName) { return InstanceExists(instanceName, CategoryName); }
        public string[] GetInstanceNames() { return Category.Require(CategoryName).InstanceNames(); }
    }

    /// <summary>The writing half of Windows' class. Every update is atomic.</summary>
    public sealed class PerformanceCounter : System.ComponentModel.Component, System.ComponentModel.ISupportInitialize
    {
        string categoryName, counterName, instanceName;
        volatile Cell cell;

        public PerformanceCounter() : this("", "") { }
        public PerformanceCounter(string categoryName, string counterName) : this(categoryName, counterName, "") { }

        public PerformanceCounter(string categoryName, string counterName, bool readOnly)
            : this(categoryName, counterName, "", readOnly) { }

        public PerformanceCounter(string categoryName, string counterName, string instanceName)
            : this(categoryName, counterName, instanceName, true) { }

        public PerformanceCounter(string categoryName, string counterName, string instanceName, string machineName)
            : this(categoryName, counterName, instanceName, true) { }

        public PerformanceCounter(string categoryName, string counterName, string instanceName, bool readOnly)
        {
            this.categoryName = categoryName;
            this.counterName = counterName;
            this.instanceName = instanceName;
            ReadOnly = readOnly;
            MachineName = ".";
            // A counter that is made before its category is opened at its first use instead.
            if (!readOnly && PerformanceCounterCategory.Exists(categoryName)) Open();
        }

        public string CategoryName { get { return categoryName; } set { categoryName = value; Close(); } }
        public string CounterName { get { return counterName; } set { counterName = value; Close(); } }
        public string InstanceName { get { return instanceName; } set { instanceName = value; Close(); } }
        public string MachineName { get; set; }
        public bool ReadOnly { get; set; }
        public PerformanceCounterInstanceLifetime InstanceLifetime { get; set; }
        public string CounterHelp { get { return Open().Counter.CounterHelp; } }
        public PerformanceCounterType CounterType { get { return Open().Counter.CounterType; } }

        public long RawValue { get { return Open().Add(0); } set { Writable().Set(value); } }
        public long Increment() { return Writable().Add(1); }
        public long Decrement() { return Writable().Add(-1); }
        public long IncrementBy(long value) { return Writable().Add(value); }

        /// <summary>Removes every counter of this instance. A later update brings it back, from zero.</summary>
        public void RemoveInstance()
        {
            var category = Category.Find(categoryName);
            if (category != null) category.Remove(instanceName ?? "");
        }

        public void BeginInit() { }
        public void EndInit() { }
        public void Close() { cell = null; }
        public static void CloseSharedResources() { }

        Cell Writable()
        {
            if (ReadOnly) throw new InvalidOperationException("The counter is read-only; set ReadOnly to false.");
            return Open();
        }

        Cell Open()
        {
            var known = cell;
            if (known != null && !known.IsRemoved && known.Removals == Native.Removals) return known;
            return cell = Category.Open(categoryName ?? "", counterName ?? "", instanceName ?? "", ReadOnly);
        }
    }

    /// <summary>One counter of one instance. If it could not be published, it keeps its value in the process.</summary>
    sealed class Cell
    {
        public CounterCreationData Counter;
        public string Instance;
        public IntPtr Handle;
        public volatile bool IsRemoved;
        /// <summary>The removal count when the cell was registered. If that has changed, another AppDomain may have removed it.</summary>
        public volatile int Removals;
        long unpublished;

        public long Add(long amount)
        {
            return Handle == IntPtr.Zero ? Interlocked.Add(ref unpublished, amount) : Native.shm_perf_add(Handle, amount);
        }

        public void Set(long value)
        {
            if (Handle == IntPtr.Zero) Interlocked.Exchange(ref unpublished, value);
            else Native.shm_perf_set(Handle, value);
        }
    }

    /// <summary>As on Windows, names ignore case, and an instance has all of its category's counters.</summary>
    sealed class Category
    {
        static readonly Dictionary<string, Category> All = new Dictionary<string, Category>(StringComparer.OrdinalIgnoreCase);
        static bool hasWarned;

        public string Help;
        public bool IsImprovised;
        public PerformanceCounterCategoryType Type;
        string name;
        readonly List<CounterCreationData> counters = new List<CounterCreationData>();
        readonly Dictionary<string, List<Cell>> instances = new Dictionary<string, List<Cell>>(StringComparer.OrdinalIgnoreCase);

        public static Category Find(string name)
        {
            Category found;
            lock (All) return All.TryGetValue(name ?? "", out found) ? found : null;
        }

        public static Category Require(string name)
        {
            var found = Find(name);
            if (found == null) throw new InvalidOperationException("This process has not created the category '" + name + "'.");
            return found;
        }

        /// <summary>Creates a category, replacing any of the same name.</summary>
        public static Category Create(string name, string help, PerformanceCounterCategoryType type, IEnumerable counters)
        {
            var category = new Category { name = name ?? "", Help = help ?? "", Type = type };
            foreach (CounterCreationData it in counters)
                category.counters.Add(new CounterCreationData(it.CounterName ?? "", it.CounterHelp ?? "", it.CounterType));
            lock (All)
            {
                var old = Find(name);
                if (old != null) old.Delete();
                return All[category.name] = category;
            }
        }

        public static Cell Open(string categoryName, string counterName, string instance, bool readOnly)
        {
            lock (All)
            {
                if (!readOnly && Find(categoryName) == null)
                    Create(categoryName, "", PerformanceCounterCategoryType.Unknown, new CounterCreationData[0]).IsImprovised = true;
                var category = Require(categoryName);
                var counter = category.Declared(counterName);
                if (readOnly && (counter == null || !(instance == "" || category.Has(instance))))
                    throw new InvalidOperationException("This process has no such counter or instance in '" + categoryName + "'.");
                if (counter == null) category.Improvise(counterName);
                var cell = category.CellsOf(instance).Find(it => Same(it.Counter.CounterName, counterName));
                if (cell.Removals != Native.Removals) category.Register(category.instances[instance]);
                return cell;
            }
        }

        public CounterCreationData Declared(string counterName)
        {
            lock (All) return counters.Find(it => Same(it.CounterName, counterName));
        }

        public static List<string> Names() { lock (All) return new List<string>(All.Keys); }
        public List<string> CounterNames() { lock (All) return counters.ConvertAll(it => it.CounterName); }
        public bool Has(string instance) { lock (All) return instances.ContainsKey(instance); }

        public string[] InstanceNames()
        {
            lock (All) return new List<string>(instances.Keys).FindAll(it => it != "").ToArray();
        }

        public void Remove(string instance)
        {
            lock (All)
            {
                if (!Has(instance)) return;
                foreach (var cell in instances[instance])
                {
                    cell.IsRemoved = true;
                    if (cell.Handle != IntPtr.Zero) Native.Remove(name, cell.Counter, cell.Instance);
                }
                instances.Remove(instance);
            }
        }

        public void Delete()
        {
            lock (All)
            {
                foreach (var instance in new List<string>(instances.Keys)) Remove(instance);
                All.Remove(name);
            }
        }

        /// <summary>Declares an unknown counter as a plain number. On Windows an installer may have created it.</summary>
        void Improvise(string counterName)
        {
            if (!hasWarned)
                Native.Report("'" + name + "/" + counterName + "' was not created in this process, so it is published as a "
                    + "plain number; call PerformanceCounterCategory.Create at start-up");
            hasWarned = true;
            counters.Add(new CounterCreationData(counterName, "", PerformanceCounterType.NumberOfItems64));
        }

        List<Cell> CellsOf(string instance)
        {
            if (!Has(instance)) instances[instance] = new List<Cell>();
            var cells = instances[instance];
            if (cells.Count > 0) instance = cells[0].Instance;
            if (cells.Count == counters.Count) return cells;
            while (cells.Count < counters.Count) cells.Add(new Cell { Counter = counters[cells.Count], Instance = instance });
            Register(cells);
            return cells;
        }

        void Register(List<Cell> cells)
        {
            var removals = Native.Removals;
            for (var index = 0; index < cells.Count; index++)
            {
                var counter = counters[index];
                var isBase = ((int)counter.CounterType & 0x00070000) == 0x00030000;
                var owner = isBase && index > 0 ? counters[index - 1].CounterName : "";
                var help = counter.CounterHelp != "" ? counter.CounterHelp : Help;
                cells[index].Handle = Native.Register(name, counter, cells[index].Instance, help, owner);
                cells[index].Removals = removals;
            }
        }

        static bool Same(string one, string other) { return string.Equals(one, other, StringComparison.OrdinalIgnoreCase); }
    }

    static class Native
    {
        const string Library = "shm_counters";
        static readonly IntPtr RemovalsWord = Load();
        static bool IsLoaded { get { return RemovalsWord != IntPtr.Zero; } }

        public static int Removals { get { return IsLoaded ? Marshal.ReadInt32(RemovalsWord) : 0; } }

        public static IntPtr Register(string category, CounterCreationData counter, string instance, string help, string owner)
        {
            // A Stopwatch tick is 100 ns under Mono and 1 ns under .NET.
            var isIn100Ns = ((int)counter.CounterType & 0x00300000) == 0x00100000;
            var frequency = isIn100Ns ? 1e7 : System.Diagnostics.Stopwatch.Frequency;
            return !IsLoaded ? IntPtr.Zero : shm_perf_register(
                Utf8(category), Utf8(counter.CounterName), Utf8(instance), (uint)counter.CounterType, Utf8(help), Utf8(owner), frequency);
        }

        public static void Remove(string category, CounterCreationData counter, string instance)
        {
            shm_perf_remove(Utf8(category), Utf8(counter.CounterName), Utf8(instance), (uint)counter.CounterType);
        }

        public static void Report(string message) { Console.Error.WriteLine("shm-counters: " + message); }

        static IntPtr Load()
        {
            try
            {
                // Otherwise every .NET program would be called "dotnet".
                var entry = System.Reflection.Assembly.GetEntryAssembly();
                shm_set_program(Utf8(entry == null ? "" : entry.GetName().Name));
                return shm_removals();
            }
            catch (Exception error) when (error is TypeLoadException || error is BadImageFormatException)
            {
                Report("cannot load libshm_counters.so, so nothing is published; put it beside the program or on LD_LIBRARY_PATH");
                return IntPtr.Zero;
            }
        }

        static byte[] Utf8(string text) { return Encoding.UTF8.GetBytes((text ?? "").Replace('\0', '\uFFFD') + "\0"); }

        [DllImport(Library)] static extern void shm_set_program(byte[] name);
        [DllImport(Library)] static extern IntPtr shm_removals();

        [DllImport(Library)]
        static extern IntPtr shm_perf_register(
            byte[] category, byte[] name, byte[] instance, uint type, byte[] help, byte[] baseOf, double ticksPerSecond);

        [DllImport(Library)] static extern void shm_perf_remove(byte[] category, byte[] name, byte[] instance, uint type);
        [DllImport(Library)] public static extern long shm_perf_add(IntPtr counter, long amount);
        [DllImport(Library)] public static extern void shm_perf_set(IntPtr counter, long value);
    }
}
