// Writes version 3 of GGUF, the model file that llama.cpp and Ollama read, with 32-bit floats only.

/** A field's number for its type, and its bytes. */
export type Field = readonly [type: number, bytes: Buffer]

export interface Tensor {
  /** The length of a row comes first. */
  readonly shape: ReadonlyArray<number>
  readonly values: Float32Array
}

const alignment = 32

const bytesOf = (values: ArrayBufferView): Buffer => Buffer.from(values.buffer)
const word = (value: number): Buffer => bytesOf(Uint32Array.of(value))
const size = (value: number): Buffer => bytesOf(BigUint64Array.of(BigInt(value)))
const sized = (value: string): Buffer => Buffer.concat([size(Buffer.byteLength(value)), Buffer.from(value)])
const padded = (bytes: Buffer): Buffer => Buffer.concat([bytes], Math.ceil(bytes.length / alignment) * alignment)

export const field = {
  unsigned: (value: number): Field => [4, word(value)],
  signed: (value: number): Field => [5, word(value)],
  float: (value: number): Field => [6, bytesOf(Float32Array.of(value))],
  flag: (value: boolean): Field => [7, Buffer.of(Number(value))],
  text: (value: string): Field => [8, sized(value)],
  list: (items: ReadonlyArray<Field>): Field => [
    9,
    Buffer.concat([word(items[0]?.[0] ?? 0), size(items.length), ...items.map(([, bytes]) => bytes)])
  ]
}

export const gguf = (fields: Record<string, Field>, tensors: Record<string, Tensor>): Buffer => {
  const head = [Buffer.from("GGUF"), word(3), size(Object.keys(tensors).length), size(Object.keys(fields).length)]
  for (const [name, [type, bytes]] of Object.entries(fields)) head.push(sized(name), word(type), bytes)
  let data = Buffer.of()
  for (const [name, { shape, values }] of Object.entries(tensors)) {
    head.push(sized(name), word(shape.length), ...shape.map(size), word(0), size(data.length))
    data = Buffer.concat([data, padded(bytesOf(values))])
  }
  return Buffer.concat([padded(Buffer.concat(head)), data])
}
