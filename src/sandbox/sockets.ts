import { readFileSync } from "node:fs"
import { resolve } from "node:path"
import * as Effect from "effect/Effect"
import { type Fence, locate } from "./Fence.ts"
import type { Policy } from "./Policy.ts"
import { entryAt, isWithin, orUndefined, realOrSame } from "./paths.ts"
import { capture, findProgram } from "./programs.ts"
import { hidden, type Zone } from "./zones.ts"

/** Linux's Landlock, which can tell a command's own Unix sockets from everyone else's. Node cannot call it, Perl can. */
export interface Landlock {
  readonly perl: string
  readonly version: number
}

/** The versions from which it covers abstract sockets (Linux 6.12), and sockets with a path. */
const since = { abstract: 6, paths: 9 }

export const detectLandlock: Effect.Effect<Landlock | undefined> = Effect.suspend(() => {
  const perl = findProgram("perl")
  if (perl === undefined) return Effect.succeed(undefined)
  return Effect.match(capture(perl, ["-e", "print syscall(444, 0, 0, 1)"]), {
    onFailure: () => undefined,
    onSuccess: ({ stdout }) => (Number(stdout) >= since.abstract ? { perl, version: Number(stdout) } : undefined)
  })
})

/**
 * Takes the version, a count, that many paths whose sockets stay in reach, and a program to become. Calls 444 to 446
 * make a ruleset, add a rule and apply it. Handling any right to files forbids moves between folders, so that right
 * is given back from the root down.
 */
const restrict = `
  ($move, $connect) = shift >= ${since.paths} ? (1 << 13, 1 << 16) : (0, 0);
  $rights = pack "QQQ", $move | $connect, 0, 1;
  ($rules = syscall 444, $rights, 24, 0) >= 0 or die "Landlock: $!\\n";
  for (["/", $move], map [$_, $connect], splice @ARGV, 0, shift) {
    sysopen my $place, $$_[0], 010000000 or next;
    $rule = pack "Ql", $$_[1], fileno $place;
    syscall 445, $rules, 1, $rule, 0;
  }
  syscall(446, $rules, 0) == 0 or die "Landlock: $!\\n";
  delete $ENV{PERL_BADLANG};
  exec { $ARGV[0] } @ARGV or die "$ARGV[0]: $!\\n"`

/** The places where the operator lets commands write, which is what using a socket amounts to. */
export const socketsGranted = ({ tier, writePaths }: Policy): Array<string> =>
  tier === "workspace-write" ? writePaths.map(realOrSame) : []

/** Arguments for bubblewrap that come just before the command, and keep it from other programs' sockets. */
export const socketShield = (landlock: Landlock | undefined, policy: Policy): Array<string> => {
  if (landlock === undefined) return []
  const places = socketsGranted(policy)
  const quiet = ["--setenv", "PERL_BADLANG", "0"]
  return [...quiet, landlock.perl, "-e", restrict, String(landlock.version), String(places.length), ...places]
}

/**
 * A mask for each socket that is being served from a visible place, as a read-only mount does not stop a connection.
 * None is needed where Landlock covers them.
 */
export const socketMasks = (landlock: Landlock | undefined, policy: Policy, fence: Fence): Array<Zone> => {
  if (landlock !== undefined && landlock.version >= since.paths) return []
  const table = orUndefined(() => readFileSync("/proc/net/unix", "utf8")) ?? ""
  // The table has each path as its server gave it, and a relative one most likely starts at the workspace.
  const names = new Set([...table.matchAll(/^\w+:(?: +\w+){6} ([^@\n].*)$/gm)].map(([, name = ""]) => name))
  const isInView = (path: string) => {
    const { real, access } = locate(fence, path)
    return access !== "hidden" && real === path && entryAt(path)?.isSocket()
  }
  const granted = socketsGranted(policy)
  return [...names]
    .map((name) => realOrSame(resolve(policy.workspace, name)))
    .filter((path) => !granted.some((place) => isWithin(path, place)) && orUndefined(() => isInView(path)))
    .map(hidden)
}
