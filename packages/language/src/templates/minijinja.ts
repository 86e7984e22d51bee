// The library's own loader makes one WASM instance for the process, with no memory limit, and a panic corrupts it for
// good. So its glue code is run here, against a module with a limit, and again whenever a fresh instance is needed.

import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { compileFunction } from 'node:vm';
import { isJsonObject, type Json } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import type { Environment } from 'minijinja-js';
import { wholeNumber } from './whole-number.ts';

const wasmPageBytes = 65_536;
const memorySection = 5;

interface Library {
  Environment: new () => Environment;
  __wasm: { memory: WebAssembly.Memory };
}

let instantiate: (() => Library) | undefined;
let library: Library | undefined;

function engineInstance(): Library {
  instantiate ??= loadLibrary();
  library ??= instantiate();
  return library;
}

/** The next environment gets a fresh instance. */
export function discardEngine(): void {
  library = undefined;
}

/** WASM memory never shrinks, so an instance that one large render swelled is let go. */
export function shedEngineMemory(): void {
  if (library && library.__wasm.memory.buffer.byteLength > limits.templateMemoryBytes / 2) discardEngine();
}

/** A value that holds environments. It is made anew for each instance of the engine, and goes with it. */
export class PerEngine<Value> {
  private readonly values = new WeakMap<Library, Value>();

  constructor(private readonly create: () => Value) {}

  get(): Value {
    const value = this.values.get(engineInstance()) ?? this.create();
    this.values.set(engineInstance(), value);
    return value;
  }

  /** Gives it up, if there is one. */
  take(): Value | undefined {
    const value = library && this.values.get(library);
    if (library) this.values.delete(library);
    return value;
  }
}

export function createEnvironment(): Environment {
  const environment = new (engineInstance().Environment)();
  environment.debug = false;
  environment.trimBlocks = true;
  environment.keepTrailingNewline = true;
  environment.undefinedBehavior = 'chainable';
  environment.fuel = limits.templateFuel;
  environment.removeGlobal('debug');
  return environment;
}

/** The engine gives a Map for a map, `undefined` for none, and a bigint for a number that a double can't hold. */
export function fromEngine(value: unknown): Json {
  if (value === undefined) return null;
  if (typeof value === 'bigint') return wholeNumber(value);
  if (Array.isArray(value)) return value.map(fromEngine);
  if (value instanceof Map) return Object.fromEntries([...value].map(([key, item]) => [String(key), fromEngine(item)]));
  return isJsonObject(value) ? {} : (value as Json);
}

function loadLibrary(): () => Library {
  const load = createRequire(import.meta.url);
  const file = load.resolve('minijinja-js');
  const folder = path.dirname(file);
  const compiled = new WebAssembly.Module(withMemoryLimit(readFileSync(path.join(folder, 'minijinja_js_bg.wasm'))));
  const parameters = ['module', 'require', '__dirname', 'WebAssembly', 'console', 'FinalizationRegistry'];
  const glue = compileFunction(readFileSync(file, 'utf8'), parameters, { filename: file });
  const precompiled = {
    Module: new Proxy(WebAssembly.Module, { construct: () => compiled }),
    Instance: WebAssembly.Instance,
  };
  // A panic's message can quote a secret, so it is not printed.
  const silent = { error: (): void => {} };
  return () => {
    const module = { exports: {} };
    // It gets no FinalizationRegistry, whose callbacks would run on a corrupt instance, where nothing catches them.
    glue(module, load, folder, precompiled, silent, undefined);
    return module.exports as Library;
  };
}

/** Gives the module's one memory a maximum, which only its binary can state. */
function withMemoryLimit(binary: Buffer): Uint8Array<ArrayBuffer> {
  for (let at = 8; at < binary.length; ) {
    const size = readLeb128(binary, at + 1);
    const end = size.end + size.value;
    if (binary[at] === memorySection) {
      const minimum = readLeb128(binary, size.end + 2).value;
      const section = [1, 1, ...leb128(minimum), ...leb128(limits.templateMemoryBytes / wasmPageBytes)];
      const replaced = Buffer.from([memorySection, section.length, ...section]);
      return new Uint8Array(Buffer.concat([binary.subarray(0, at), replaced, binary.subarray(end)]));
    }
    at = end;
  }
  throw new Error('minijinja-js declares no memory.');
}

function readLeb128(bytes: Buffer, start: number): { value: number; end: number } {
  const byte = bytes.readUInt8(start);
  if (byte < 128) return { value: byte, end: start + 1 };
  const rest = readLeb128(bytes, start + 1);
  return { value: byte - 128 + rest.value * 128, end: rest.end };
}

function leb128(value: number): number[] {
  return value < 128 ? [value] : [(value % 128) + 128, ...leb128(Math.floor(value / 128))];
}
