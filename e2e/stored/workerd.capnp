using Workerd = import "/workerd/workerd.capnp";

const config :Workerd.Config = (
  services = [(name = "disk", disk = (writable = true)), (name = "main", worker = (
    modules = [
      (name = "workerd.js", esModule = embed "workerd.js"),
      (name = "calls.js", esModule = embed "calls.js"),
      (name = "probe.js", esModule = embed "probe.js"),
    ],
    compatibilityDate = "2026-12-01",
    durableObjectNamespaces = [(className = "Counter", uniqueKey = "counters", enableSql = true)],
    durableObjectStorage = (localDisk = "disk"),
    bindings = [(name = "COUNTERS", durableObjectNamespace = "Counter")],
  ))],
  sockets = [(name = "http", http = (), service = "main")],
);
