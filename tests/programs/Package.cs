// Packs an assembly as the SDK's `publish` would, with the SDK's own classes and without a package from NuGet.
// Arguments: the directory with the hosts, that with the runtime, the assembly and a directory for the results.
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Runtime.InteropServices;
using Microsoft.NET.HostModel.AppHost;
using Microsoft.NET.HostModel.Bundle;

static class Package {
    static void Main(string[] arguments) {
        var (hosts, runtime, assembly, results) = (arguments[0], arguments[1], arguments[2], arguments[3]);
        string dll = Path.GetFileName(assembly), name = Path.GetFileNameWithoutExtension(assembly);
        string settings = name + ".runtimeconfig.json";

        // Makes a directory with a host, the assembly and its settings, and some of the runtime's files.
        string Make(string form, string host, IEnumerable<string> libraries) {
            string directory = Directory.CreateDirectory(Path.Combine(results, form)).FullName;
            HostWriter.CreateAppHost(Path.Combine(hosts, host), Path.Combine(directory, name), dll);
            foreach (string file in libraries.Append(assembly)) File.Copy(file, Path.Combine(directory, Path.GetFileName(file)));
            string text = libraries.Any()
                ? """{"runtimeOptions": {"includedFrameworks": [{"name": "Microsoft.NETCore.App", "version": "10.0.0"}]}}"""
                : File.ReadAllText(Path.Combine(Path.GetDirectoryName(assembly), settings));
            File.WriteAllText(Path.Combine(directory, settings), text);
            return directory;
        }

        void Bundle(string form, string parts) {
            Bundler bundler = new(name, Path.Combine(results, form), BundleOptions.None, OSPlatform.Linux, Architecture.X64, new(10, 0), appAssemblyName: name);
            bundler.GenerateBundle(Directory.GetFiles(parts).Select(it => new FileSpec(it, Path.GetFileName(it))).ToList());
        }

        string[] hostLibrary = Directory.GetFiles(Path.Combine(runtime, "../../../host"), "libhostfxr.so", SearchOption.AllDirectories);
        Bundle("single-file", Make("apphost", "apphost", []));
        Make("self-contained", "apphost", Directory.GetFiles(runtime).Where(it => !it.EndsWith(".json")).Concat(hostLibrary));
        Bundle("self-contained-single-file", Make("parts", "singlefilehost", Directory.GetFiles(runtime, "*.dll")));
    }
}
