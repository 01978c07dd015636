import { type Fence, pinnedFolders } from "./Fence.ts"
import { ancestors } from "./paths.ts"
import { kernelFolders, type Zone } from "./zones.ts"

const services = (...names: Array<string>): string =>
  `(allow mach-lookup ${names.map((name) => `(global-name "com.apple.${name}")`).join(" ")})`

/** Never `kern.procargs2`, which gives the environment of any of the user's processes. */
const sysctls = Object.entries({
  hw: `activecpu busfrequency_compat byteorder cacheconfig cachelinesize cachelinesize_compat cpufamily cpufrequency
    cpufrequency_compat cputype l1dcachesize_compat l1icachesize_compat l2cachesize_compat l3cachesize_compat
    logicalcpu logicalcpu_max machine memsize model ncpu nperflevels packages pagesize pagesize_compat physicalcpu
    physicalcpu_max tbfrequency_compat vectorunit`,
  kern: `argmax hostname maxfiles maxfilesperproc maxproc ngroups osproductversion osrelease ostype osvariant_status
    osversion secure_kernel usrstack64 version`,
  sysctl: "proc_cputype proc_translated",
  vm: "loadavg"
}).flatMap(([family, names]) => names.split(/\s+/).map((name) => `${family}.${name}`))

const sysctlFamilies = [
  "hw.optional.",
  "hw.perflevel",
  "machdep.cpu.",
  "kern.proc.pid.",
  "kern.proc.pgrp.",
  "net.routetable."
]

/** What ordinary programs need. Other services stay closed, as some would start a process outside the fence. */
const base = [
  "(allow process-exec process-fork ipc-posix-sem ipc-posix-shm pseudo-tty user-preference-read)",
  "(allow signal process-info* (target same-sandbox))",
  `(allow sysctl-read ${sysctls.map((name) => `(sysctl-name "${name}")`).join(" ")})`,
  `(allow sysctl-read ${sysctlFamilies.map((name) => `(sysctl-name-prefix "${name}")`).join(" ")})`,
  // Java's way to read the processor's type counts as a write.
  '(allow sysctl-write (sysctl-name "kern.grade_cputype"))',
  '(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))',
  '(allow file-read* file-write* file-ioctl (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))',
  '(allow file-read* (literal "/") (regex #"^/dev/(u?random|autofs_nowait|dtracehelper|stdin|fd)$"))',
  '(allow file-read* file-write-data file-ioctl (regex #"^/dev/(null|zero|ptmx|stdout|stderr|fd/[0-9]+)$"))',
  '(allow file-read-metadata (literal "/dev") (literal "/tmp"))',
  "(allow system-socket (socket-domain AF_UNIX))",
  services(
    "system.opendirectoryd.libinfo",
    "system.opendirectoryd.membership",
    "bsd.dirhelper",
    "logd",
    "PowerManagement.control"
  )
]

/** Addresses only: `network*` with no filter would open every Unix socket too. The last three services are for TLS. */
const online = [
  '(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))',
  '(allow network-bind network-inbound (local ip "*:*"))',
  "(allow system-socket)",
  services(
    "SystemConfiguration.DNSConfiguration",
    "SystemConfiguration.configd",
    "networkd",
    "trustd.agent",
    "ocspd",
    "SecurityServer"
  )
]

const rulesFor: Record<Zone["access"], (filter: string) => Array<string>> = {
  hidden: (filter) => [`(deny file-read* file-write* ${filter})`],
  read: (filter) => [`(allow file-read* ${filter})`, `(deny file-write* ${filter})`],
  write: (filter) => [`(allow file-read* file-write* ${filter})`]
}

/**
 * Arguments for `sandbox-exec`, where the last rule that matches decides. Paths are parameters, never profile text.
 * Unix sockets work only in `sockets`.
 */
export const seatbeltArguments = (fence: Fence, network: boolean, sockets: ReadonlyArray<string>): Array<string> => {
  const paths: Array<string> = []
  const parameter = (path: string) => `(param "P${paths.push(path) - 1}")`
  const zones = fence.zones.filter(({ path }) => !kernelFolders.includes(path))
  const ways = new Set(zones.flatMap(({ path, access }) => (access === "hidden" ? [] : ancestors(path))))
  const tops = zones.flatMap(({ path, access }) => (access === "write" ? [path] : []))
  const profile = [
    "(version 1)",
    "(deny default)",
    ...zones.flatMap(({ path, access }) => rulesFor[access](`(subpath ${parameter(path)})`)),
    ...[...ways].map((folder) => `(allow file-read-metadata (literal ${parameter(folder)}))`),
    ...[...tops, ...pinnedFolders(fence)].map((folder) => `(deny file-write-unlink (literal ${parameter(folder)}))`),
    ...sockets.flatMap((place) => [
      `(allow network-bind network-inbound (local unix-socket (subpath ${parameter(place)})))`,
      `(allow network-outbound (remote unix-socket (subpath ${parameter(place)})))`
    ]),
    ...base,
    ...(network ? online : [])
  ]
  return [...paths.flatMap((path, index) => ["-D", `P${index}=${path}`]), "-p", profile.join("\n")]
}
