using Workerd = import "/workerd/workerd.capnp";

const config :Workerd.Config = (
  services = [
    (name = "main", worker = (
      modules = [(name = "worker.js", esModule = embed "worker.js"), (name = "shop.js", esModule = embed "shop.js")],
      compatibilityDate = "2026-12-01",
      compatibilityFlags = ["experimental"],
      durableObjectNamespaces = [
        (className = "Stream", uniqueKey = "streams", enableSql = true),
        (className = "Host", uniqueKey = "hosts", enableSql = true),
      ],
      durableObjectStorage = (localDisk = "disk"),
      bindings = [
        (name = "STREAMS", durableObjectNamespace = "Stream"),
        (name = "HOSTS", durableObjectNamespace = "Host"),
        (name = "LOADER", workerLoader = ()),
      ],
    )),
    (name = "disk", disk = (writable = true)),
  ],
  sockets = [(name = "http", http = (), service = "main")],
);
