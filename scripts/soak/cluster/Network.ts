// A network that exists only in namespaces of the soak's own, and goes with its processes.
import { execFileSync, spawn, spawnSync } from "node:child_process"
import { once } from "node:events"
import { type AddressInfo, connect, createServer } from "node:net"

const ip = (command: string, inside: ReadonlyArray<string> = []): void => {
  const [program = "", ...args] = [...inside, "ip", ...command.split(" ")]
  execFileSync(program, args)
}

const [hub, subnet] = ["10.77.0.1", "/24"]
export const databaseHost = "10.77.0.2"

/** Runs this script again in a new namespace, and returns only there. */
export const enterOwnNetwork = (): void => {
  if (process.env.SOAK_HAS_NETWORK === undefined) {
    if (process.getuid?.() !== 0) throw new Error("Run this as root, since it makes network namespaces.")
    const args = ["--net", process.execPath, ...process.execArgv, ...process.argv.slice(1)]
    const { status } = spawnSync("unshare", args, { stdio: "inherit", env: { ...process.env, SOAK_HAS_NETWORK: "1" } })
    process.exit(status ?? 1)
  }
  ip("link set lo up")
  ip("link add name hub type bridge")
  for (const address of [hub, databaseHost]) ip(`address add ${address}${subnet} dev hub`)
  // A bridge would otherwise take the lowest address among its ports, and change it when that one is cut off.
  ip("link set hub address 02:00:00:00:00:01 up")
}

/** The URL at which machines reach a server that listens on loopback. */
export const expose = async (url: string): Promise<string> => {
  const exposed = new URL(url)
  const port = Number(exposed.port)
  const server = createServer({ noDelay: true }, (outer) => {
    const inner = connect({ host: "127.0.0.1", port, noDelay: true })
    for (const [from, to] of [
      [outer, inner],
      [inner, outer]
    ] as const)
      from
        .unref()
        .on("error", () => {})
        .on("close", () => to.end())
        .pipe(to)
  })
  await once(server.listen(0, hub).unref(), "listening")
  exposed.host = `${hub}:${(server.address() as AddressInfo).port}`
  return exposed.href
}

export interface Machine {
  readonly host: string
  /** Runs the command that follows it on this machine. */
  readonly inside: readonly [string, ...Array<string>]
  /** Each returns the way to mend it. Unplugging drops every packet in silence. */
  readonly unplug: () => () => void
  readonly block: (hosts: ReadonlyArray<string>) => () => void
  readonly remove: () => void
}

export const addMachine = async (number: number): Promise<Machine> => {
  const [host, port] = [`10.77.0.${10 + number}`, `port${number}`]
  const keeper = spawn("unshare", ["--net", "sh", "-c", "echo; read -r _"], { stdio: ["pipe", "pipe", "inherit"] })
  await once(keeper.stdout, "data")
  const inside = ["nsenter", `--net=/proc/${keeper.pid}/ns/net`] as const
  ip(`link add name ${port} type veth peer name eth0 netns ${keeper.pid}`)
  ip(`link set ${port} master hub up`)
  for (const command of ["link set lo up", `address add ${host}${subnet} dev eth0`, "link set eth0 up"])
    ip(command, inside)
  return {
    host,
    inside: [...inside],
    unplug: () => {
      ip(`link set ${port} nomaster`)
      return () => ip(`link set ${port} master hub`)
    },
    block: (hosts) => {
      const route = (verb: string): void => {
        for (const other of hosts) ip(`route ${verb} blackhole ${other}`, inside)
      }
      route("add")
      return () => route("del")
    },
    remove: () => void keeper.stdin.end()
  }
}
