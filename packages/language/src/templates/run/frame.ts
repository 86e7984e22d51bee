import { type Loop, Namespace, RuntimeObject, type Value } from '../values/objects.ts';
import { functions } from './functions.ts';

/**
 * The names of a template, a loop, a `with`, a block or a macro's call. An `if` has no frame, and an included template
 * runs in its includer's. A loop keeps one frame for all its rounds, so a round sees what the one before it set.
 */
export class Frame extends RuntimeObject {
  /** A name without a value, such as a parameter that was left out, still hides that name in outer frames. */
  readonly names = new Map<string, Value | undefined>();
  /** What the macros defined here see: the names that they capture, and all that this frame sets after the first did. */
  closure: Namespace | undefined;
  /** The innermost loop that is running. */
  loop: Loop | undefined;

  /** A macro's frame has only its closure outside it. */
  constructor(readonly outer?: Frame | Namespace) {
    super();
    if (outer instanceof Frame) this.loop = outer.loop;
  }

  override get(name: string): Value | undefined {
    let frame: Frame | Namespace | undefined = this;
    while (frame instanceof Frame && !frame.names.has(name)) frame = frame.outer;
    return frame?.names.has(name) ? frame.names.get(name) : functions.get(name);
  }

  set(name: string, value: Value | undefined): void {
    this.names.set(name, value);
    this.closure?.names.set(name, value);
  }

  capture(names: ReadonlySet<string>): void {
    this.closure ??= new Namespace(new Map());
    for (const name of names) if (!this.closure.names.has(name)) this.closure.names.set(name, this.get(name));
  }

  override references(): (Value | undefined)[] {
    return [...this.names.values(), this.closure, this.outer];
  }
}
