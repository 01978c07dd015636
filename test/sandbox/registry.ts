import { execFileSync } from "node:child_process"
import { createHash } from "node:crypto"
import { readFileSync } from "node:fs"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import * as Effect from "effect/Effect"
import type { World } from "../tools/world.ts"

export const digest = (kind: string, bytes: string | Buffer) => createHash(kind).update(bytes).digest("hex")

/** A server on loopback that answers any request for a path with what was published there. */
export const makeRegistry = Effect.fnUntraced(function* ({ base, put }: World) {
  const files = new Map<string, string | Buffer>()
  const server = createServer(({ url = "" }, response) => {
    const type = url.endsWith("/") ? "text/html" : url.endsWith("batch") ? "application/vnd.git-lfs+json" : "text/plain"
    response.writeHead(files.has(url) ? 200 : 404, { "content-type": type, connection: "close" }).end(files.get(url))
  })
  yield* Effect.addFinalizer(() => Effect.sync(() => server.close()))
  yield* Effect.async((resume) => void server.listen(0, "127.0.0.1", () => resume(Effect.void)))
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`

  const publish = (path: string, content: string | object) =>
    void files.set(path, typeof content === "string" || Buffer.isBuffer(content) ? content : JSON.stringify(content))

  const pack = (format: "tar" | "zip", content: Record<string, string>) => {
    const cwd = `${base}/packed/${files.size}`
    for (const [name, text] of Object.entries(content)) put(`${cwd}/${name}`, text)
    const zip = "import sys, zipfile\nwith zipfile.ZipFile('out', 'w') as z: [z.write(n) for n in sys.argv[1:]]"
    const [program, ...args] = format === "tar" ? ["tar", "czf", "out"] : ["/usr/bin/python3", "-c", zip]
    execFileSync(program, [...args, ...Object.keys(content)], { cwd })
    return readFileSync(`${cwd}/out`)
  }

  return { url, publish, pack }
})

export type Registry = Effect.Effect.Success<ReturnType<typeof makeRegistry>>
