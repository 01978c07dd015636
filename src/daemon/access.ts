import { randomBytes } from "node:crypto"
import { lookup } from "node:dns/promises"
import { BlockList } from "node:net"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { decodeText, readSmallFile } from "../config/files.ts"
import { InvalidSettings } from "../config/Settings.ts"

const loopback = new BlockList()
loopback.addSubnet("127.0.0.0", 8)
loopback.addAddress("::1", "ipv6")

const makeOne = "Make one with: (umask 077; openssl rand -hex 32 > FILE)"

const readToken = (path: string): Either.Either<string, InvalidSettings> =>
  readSmallFile(path).pipe(
    Either.map((bytes) => decodeText(bytes).trim()),
    // It has to fit in what a client may send before it is trusted.
    Either.filterOrLeft(
      (token) => /^[!-~]{1,1000}$/.test(token),
      () => "it should hold the token alone, as one word of up to 1,000 ASCII characters"
    ),
    Either.mapLeft((problem) => new InvalidSettings({ where: path, problem, fix: makeOne }))
  )

/** The address to listen on and the token that lets a client in. A name is resolved first, so what is checked is what is bound. */
export const accessFor: (
  host: string,
  tokenFile: string | undefined
) => Effect.Effect<{ readonly host: string; readonly token: string }, InvalidSettings> = Effect.fnUntraced(
  function* (host, tokenFile) {
    const refuse = (problem: string, fix: string) => new InvalidSettings({ where: `--host ${host}`, problem, fix })
    const { address, family } = yield* Effect.tryPromise({
      try: () => lookup(host.replace(/^\[(.*)\]$/, "$1")),
      catch: () => refuse("no address has this name", "Give an address of this machine, and the port with --port")
    })
    if (tokenFile !== undefined) return { host: address, token: yield* readToken(tokenFile) }
    if (loopback.check(address, family === 6 ? "ipv6" : "ipv4"))
      return { host: address, token: randomBytes(32).toString("hex") }
    return yield* refuse("other machines can reach this address, so it needs --token-file FILE", makeOne)
  }
)
