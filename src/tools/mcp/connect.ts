import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client"
import manifest from "../../../package.json" with { type: "json" }
import { messageOf } from "../../delegation/text.ts"
import { type Program, stdioTransport } from "./stdio.ts"

// The client is loaded through this module only, when a server is first used.

const maxReplyBytes = 10 * 1024 * 1024
const tooLarge = `it sent a reply of more than ${maxReplyBytes} bytes`

export type Address = Program | { readonly url: string; readonly headers: Record<string, string> }

export interface Connection {
  readonly client: Client
  readonly ready: Promise<void>
  /** Returns once the server's process has ended, and what it started has been killed. */
  readonly close: () => Promise<void>
  /** Why a request failed, with what is known of the connection. */
  readonly explain: (error: unknown) => string
  /** The end of what the process wrote to standard error. It may hold keys, so it is not for models or logs. */
  readonly stderr: () => string
}

const boundedFetch =
  (onExcess: () => void) =>
  async (url: string | URL, init?: RequestInit): Promise<Response> => {
    const response = await fetch(url, init)
    if (response.body === null || init?.method !== "POST") return response
    let size = 0
    const counter = new TransformStream<Uint8Array, Uint8Array>({
      transform: (chunk, stream) => {
        size += chunk.length
        if (size <= maxReplyBytes) return stream.enqueue(chunk)
        onExcess()
        stream.error(new Error(tooLarge))
      }
    })
    return new Response(response.body.pipeThrough(counter), response)
  }

/** Starts to connect. `onEnd` is called as soon as the connection is of no more use. */
export const connect = (address: Address, timeout: number, onEnd: () => void): Connection => {
  const client = new Client({ name: manifest.name, version: manifest.version })
  let isOverfull = false
  let stderr = ""
  const overflow = (): void => {
    isOverfull = true
    onEnd()
  }
  const onStderr = (chunk: Buffer): void => {
    stderr = (stderr + chunk.toString()).slice(-1000)
  }
  const transport =
    "url" in address
      ? new StreamableHTTPClientTransport(new URL(address.url), {
          requestInit: { headers: address.headers },
          fetch: boundedFetch(overflow)
        })
      : stdioTransport(address, { maxBytes: maxReplyBytes, onExcess: overflow, onStderr })
  client.onclose = onEnd
  return {
    client,
    ready: client.connect(transport, { timeout }),
    close: () => transport.close(),
    explain: (error) => {
      if (isOverfull) return tooLarge
      return messageOf(error instanceof TypeError && error.cause !== undefined ? error.cause : error) || "it refused"
    },
    stderr: () => stderr.trim()
  }
}

/** Whether a request failed in a way that leaves the connection in doubt, unlike an error that the server replied with. */
export const isBroken = (error: unknown): boolean => typeof (error as { code?: unknown } | undefined)?.code !== "number"
