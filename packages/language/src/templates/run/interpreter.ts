import type { Json } from '@trueup/shared/json';
import type { Place } from '../../site/site-files.ts';
import { debugText } from '../operations/debug-text.ts';
import type { Scope } from '../scope.ts';
import type { Call, Expression } from '../syntax/expression.ts';
import type { DataNames } from '../syntax/names.ts';
import type { Body, MacroDefinition, Tag, TagOf, Target } from '../syntax/parse-statement.ts';
import { mapOf } from '../values/arithmetic.ts';
import { asText, toText } from '../values/data.ts';
import {
  attribute,
  type CallArguments,
  Callable,
  describe,
  isTrue,
  itemsOf,
  Loop,
  listOf,
  Namespace,
  type Value,
} from '../values/objects.ts';
import type { Powers } from '../values/power.ts';
import { checkBytes, metered, slotBytes } from '../values/size.ts';
import { Evaluator, type Template } from './evaluator.ts';
import { Frame } from './frame.ts';

/** Finds the file that `from` means by a name. */
export type Loader = (name: string, from: string | undefined) => Template | undefined;

/** The versions of a block, from the last child's to the first parent's. `super()` moves `at` on. */
interface Block {
  versions: { template: Template; body: Body }[];
  at: number;
}

/** What a template shares with those that it extends. An included template and a macro each start anew. */
interface Inheritance {
  blocks: Map<string, Block>;
  extended: Set<Template>;
  running?: Block | undefined;
  /** The template that `extends` named, which runs when the current one ends. */
  parent?: Template | undefined;
  /** The text before `extends`, which the parent's follows. */
  outputSoFar?: string | undefined;
}

/** Runs the statements of one render. */
export class Interpreter extends Evaluator {
  /** The text so far, or `undefined` while text is thrown away: after `extends`, and in `from … import`. */
  private output: string | undefined = '';
  private inheritance: Inheritance = { blocks: new Map(), extended: new Set() };

  constructor(
    template: Template,
    scope: Scope,
    start: Place,
    dataNames: DataNames,
    powers: Powers,
    private readonly load: Loader,
  ) {
    super(template, scope, start, dataNames, powers);
  }

  /** An inline template that is one expression gives that expression's value. */
  render(): Json {
    const { single, file } = this.template;
    return metered(this.budget, () => {
      if (single && file === undefined) return this.data(single);
      this.addBlocks(this.template);
      this.runWithParents(this.template, this.template.body);
      return this.output ?? '';
    });
  }

  private run(body: Body): void {
    const { budget } = this;
    const outerLine = this.line;
    const roots = budget.roots.length;
    budget.enter();
    for (let at = 0; at < body.length; at++) {
      const piece = body[at] as string | Tag;
      if (typeof piece !== 'string') this.line = piece.line;
      budget.step();
      if (typeof piece === 'string') this.write(piece, 0);
      else this.execute(piece);
      if (budget.roots.length > roots) budget.roots.length = roots;
    }
    budget.leave();
    this.line = outerLine;
  }

  private execute(tag: Tag): void {
    if (tag.kind === 'print') this.print(toText(this.data(tag.value)));
    else if (tag.kind === 'if') this.run(this.branchTaken(tag));
    else if (tag.kind === 'for') this.runFor(tag);
    else if (tag.kind === 'set' || tag.kind === 'do') this.assign(tag.target, this.assigned(tag));
    else if (tag.kind === 'capture' || tag.kind === 'filter') this.runCaptured(tag);
    else if (tag.kind === 'with') this.runWith(tag);
    else if (tag.kind === 'macro') this.frame.set(tag.macro.name, this.define(tag.macro, tag.body));
    else if (tag.kind === 'call') this.runCallBlock(tag);
    else if (tag.kind === 'block') this.runBlock(tag.name);
    else if (tag.kind === 'extends') this.extend(tag);
    else if (tag.kind === 'include') this.include(this.find(tag.template, tag.optional));
    else if (tag.kind === 'import' || tag.kind === 'from') this.import(tag);
  }

  /** Half a surrogate pair is left alone in a plain inline string, as in the value of a single expression. */
  private print(text: string): void {
    const { file, onlyPrints } = this.template;
    this.write(onlyPrints && file === undefined ? text : text.toWellFormed(), text.length);
  }

  private write(text: string, printed: number): void {
    this.budget.output(printed, this.output === undefined ? 0 : this.output.length + text.length);
    if (this.output !== undefined) this.output += text;
  }

  /** Makes the text that follows go elsewhere, until `endCapture` is given what this returns. */
  private startCapture(): string | undefined {
    const outer = this.output;
    this.output = '';
    return outer;
  }

  private endCapture(outer: string | undefined): string {
    const text = this.output ?? '';
    this.output = outer;
    return this.budget.made(text);
  }

  /** Returns the frame to go back to. */
  private enterFrame(frame = new Frame(this.frame)): Frame {
    const outer = this.frame;
    this.budget.roots.push(frame);
    this.frame = frame;
    return outer;
  }

  private branchTaken(tag: TagOf<'if' | 'elif'>): Body {
    if (isTrue(this.value(tag.test))) return tag.body;
    for (const clause of tag.clauses) {
      this.line = clause.line;
      if (clause.kind !== 'elif' || isTrue(this.value(clause.test))) return clause.body;
    }
    return [];
  }

  private assigned({ kind, target, value }: TagOf<'set' | 'do'>): Value {
    return kind === 'set' && typeof target === 'string' ? this.assignedTo(target, value) : this.value(value);
  }

  private assign(target: Target, value: Value): void {
    if (typeof target === 'string') this.frame.set(target, value);
    else if (Array.isArray(target)) {
      const items = typeof value === 'object' && value !== null ? itemsOf(value) : undefined;
      if (items?.length !== target.length) {
        throw new Error(
          `It can't unpack ${items ? `${items.length} items` : describe(value)} into ${target.length} names.`,
        );
      }
      for (const [index, part] of target.entries()) this.assign(part, items[index] ?? null);
    } else {
      const namespace = this.frame.get(target.namespace);
      if (!(namespace instanceof Namespace)) throw new Error(`${target.namespace} is not a namespace() here.`);
      namespace.names.set(target.key, value);
    }
  }

  private runCaptured(tag: TagOf<'capture' | 'filter'>): void {
    const outer = this.startCapture();
    this.budget.enter();
    this.run(tag.body);
    this.budget.leave();
    const text = this.endCapture(outer);
    const value = tag.filters ? this.filtered(text, tag.filters) : text;
    if (tag.kind === 'capture') this.assign(tag.target, value);
    else this.write(debugText(value), 0);
  }

  private runWith({ assignments, body }: TagOf<'with'>): void {
    const outer = this.enterFrame();
    this.budget.enter(2);
    for (const [target, value] of assignments) this.assign(target, this.value(value));
    this.run(body);
    this.budget.leave(2);
    this.frame = outer;
  }

  // Loops

  private runFor(tag: TagOf<'for'>): void {
    this.budget.enter(2);
    const list = tag.paths
      ? this.narrowed(tag.list, tag.paths, this.inheritance.blocks.size > 0)
      : this.value(tag.list);
    const rounds = this.runLoop(tag, tag.test ? this.itemsThatPass(tag, tag.test, list) : list);
    if (rounds === 0 && tag.clauses[0]) this.run(tag.clauses[0].body);
    this.budget.leave(2);
  }

  private itemsOf(list: Value): Value[] {
    checkBytes(typeof list === 'string' ? list.length * slotBytes : 0);
    const items = itemsOf(list);
    this.budget.roots.push(list);
    if (items !== list) this.budget.made(listOf(items));
    return items;
  }

  private itemsThatPass({ target }: TagOf<'for'>, test: Expression, list: Value): Value {
    const items = this.itemsOf(list);
    const outer = this.enterFrame();
    const roots = this.budget.roots.length;
    const passed = items.filter((item) => {
      this.budget.step();
      this.budget.roots.length = roots;
      this.assign(target, item);
      return isTrue(this.value(test));
    });
    this.frame = outer;
    return listOf(passed);
  }

  /** Returns the number of rounds. `loop(…)` comes straight here, so the loop's `if` and `else` don't apply to it. */
  private runLoop(tag: TagOf<'for'>, list: Value): number {
    const items = this.itemsOf(list);
    const depth = this.frame.loop?.recurse ? this.frame.loop.depth + 1 : 0;
    const recurse = tag.recursive ? this.recurse.bind(this, tag) : undefined;
    const loop = new Loop(items, typeof list === 'string' ? undefined : items.length, depth, recurse);
    const outer = this.enterFrame();
    this.frame.loop = loop;
    this.frame.set('loop', loop);
    for (; loop.index < items.length; loop.index++) {
      this.line = tag.line;
      this.budget.step();
      this.assign(tag.target, items[loop.index] ?? null);
      this.run(tag.body);
    }
    this.frame = outer;
    return items.length;
  }

  /** Release 0.1.0 lost the operands before such a call, so no result could match what it gave. */
  private recurse(tag: TagOf<'for'>, list: Value, isFirstOperand: boolean): void {
    if (tag.clauses.length > 0 && !isFirstOperand)
      throw new Error(
        'In a loop with {% else %}, loop(…) must come first in its expression. Give it a tag of its own.',
      );
    this.runLoop(tag, list);
  }

  private callLoop(loop: Loop, call: Call, method: string | undefined, { positional, named }: CallArguments): Value {
    const args = named.size > 0 ? [...positional, mapOf([...named])] : positional;
    if (method === 'cycle' && args.length > 0) return args[loop.index % args.length] ?? null;
    if (method === 'changed') {
      const last = loop.lastChanged;
      loop.lastChanged = listOf(args);
      return last === undefined || !this.areEqual(last, loop.lastChanged);
    }
    if (method !== undefined) throw new Error('A loop has the methods changed(…) and cycle(A, …).');
    if (!loop.recurse || args.length !== 1) throw new Error('loop() takes one list, in a loop that is "recursive".');
    const outer = this.startCapture();
    const { line } = this;
    loop.recurse(args[0] ?? null, call.isFirstOperand === true);
    this.line = line;
    return this.endCapture(outer);
  }

  // Calls

  /** `block` is the `{% call %}` whose body the macro gets as `caller`. */
  protected call(call: Call, block?: TagOf<'call'>): Value {
    this.budget.step();
    const { callee } = call;
    const { 0: name = '', 1: method } = callee.split('.');
    if (callee === 'super' || (name === 'self' && method !== undefined))
      return this.callBlock(method, call.args.length);
    const given = this.argumentsOf(call);
    if (block) given.named.set('caller', this.define(block.macro, block.body));
    const owner = this.frame.get(name);
    if (owner instanceof Loop) return this.callLoop(owner, call, method, given);
    const found = method === undefined ? owner : attribute(owner, method);
    if (found === undefined) throw new Error(`The function or macro ${callee} is unknown.`);
    if (!(found instanceof Callable)) throw new Error(`${callee} is ${describe(found)}, which can't be called.`);
    const result = found.call(given);
    // A macro's text was counted when its capture ended.
    return typeof result === 'string' ? result : this.budget.made(result);
  }

  private runCallBlock(tag: TagOf<'call'>): void {
    const text = this.call(tag.call, tag);
    if (typeof text !== 'string') throw new Error('{% call %} needs a call of a macro.');
    this.write(text, 0);
  }

  private argumentsOf({ args, named }: Call): CallArguments {
    const given: CallArguments = { positional: [], named: new Map() };
    for (let at = 0; at < args.length; at++) {
      const key = named[at - args.length + named.length];
      const value = this.value(args[at] as Expression);
      if (key === undefined) given.positional.push(value);
      else given.named.set(key, value);
    }
    return given;
  }

  private define(macro: MacroDefinition, body: Body): Value {
    if (macro.captures) this.frame.capture(macro.captures);
    const { closure } = this.frame;
    return this.budget.made(
      new Callable(this.runMacro.bind(this, macro, body, this.template, closure), closure ?? null, [
        ['name', macro.name],
        ['arguments', macro.parameters.map(({ name }) => name)],
        ['caller', macro.captures?.has('caller') ?? false],
      ]),
    );
  }

  private runMacro(
    macro: MacroDefinition,
    body: Body,
    template: Template,
    closure: Namespace | undefined,
    given: CallArguments,
  ): Value {
    checkArguments(macro, given);
    const { template: outerTemplate, inheritance } = this;
    const outerFrame = this.enterFrame(new Frame(closure));
    const outerOutput = this.startCapture();
    this.template = template;
    this.inheritance = { blocks: new Map(), extended: new Set() };
    this.budget.enter(3);
    if (macro.captures?.has('caller')) this.frame.set('caller', given.named.get('caller'));
    this.bindParameters(macro, given);
    this.run(body);
    this.budget.leave(3);
    this.template = outerTemplate;
    this.frame = outerFrame;
    this.inheritance = inheritance;
    return this.endCapture(outerOutput);
  }

  /** From the last to the first, so a default sees only the parameters after its own. */
  private bindParameters({ parameters }: MacroDefinition, { positional, named }: CallArguments): void {
    for (const [index, { name, fallback }] of [...parameters.entries()].reverse()) {
      const value = index < positional.length ? positional[index] : named.get(name);
      this.frame.set(name, value === undefined && fallback ? this.value(fallback) : value);
    }
  }

  // Other templates

  private find(names: Expression, optional = false): Template | undefined {
    const value = this.data(names);
    const wanted = (Array.isArray(value) ? value : [value]).map(asText);
    for (const name of wanted) {
      this.budget.work(32 * (slotBytes + name.length));
      const found = this.load(name, this.template.file);
      if (found) return found;
    }
    if (optional) return undefined;
    throw new Error(`The template ${wanted.map((name) => JSON.stringify(name)).join(' or ')} was not found.`);
  }

  private include(template: Template | undefined): void {
    if (!template) return;
    const { inheritance, frame } = this;
    const { closure } = frame;
    this.inheritance = { blocks: new Map(), extended: new Set(inheritance.extended) };
    frame.closure = undefined;
    this.budget.roots.push(closure ?? null);
    this.addBlocks(template);
    this.runWithParents(template, template.body);
    frame.closure = closure;
    this.inheritance = inheritance;
  }

  private import(tag: TagOf<'import' | 'from'>): void {
    const template = this.find(tag.template);
    const [outer, output] = [this.enterFrame(), this.output];
    const imported = this.frame;
    this.output = tag.kind === 'import' ? '' : undefined;
    this.include(template);
    this.frame = outer;
    this.output = output;
    if (tag.kind === 'import') outer.set(tag.alias, this.budget.made(mapOf([...imported.names])));
    else {
      const values = tag.names.map(([name, alias]) => [alias, imported.get(name)] as const);
      for (const [alias, value] of values.reverse()) outer.set(alias, value);
    }
  }

  private extend({ template, isCaptured }: TagOf<'extends'>): void {
    if (isCaptured) throw new Error("{% extends %} can't stand inside a macro, or a call, set or filter block.");
    const parent = this.find(template) as Template;
    const { inheritance } = this;
    if (inheritance.parent) throw new Error('A template can extend only one other.');
    if (inheritance.extended.has(parent)) throw new Error(`${parent.file} is extended twice, which makes a cycle.`);
    inheritance.extended.add(parent);
    inheritance.parent = parent;
    this.addBlocks(parent);
    inheritance.outputSoFar = this.output;
    this.output = undefined;
  }

  private addBlocks(template: Template): void {
    const { blocks } = this.inheritance;
    for (const [name, body] of template.blocks) {
      const block = blocks.get(name) ?? { versions: [], at: 0 };
      block.versions.push({ template, body });
      blocks.set(name, block);
    }
    this.budget.work(template.blocks.size * slotBytes);
  }

  private runWithParents(template: Template, body: Body): void {
    const outer = this.template;
    this.budget.enter(3);
    this.template = template;
    this.run(body);
    for (let parent = this.inheritance.parent; parent; parent = this.inheritance.parent) {
      this.output = this.inheritance.outputSoFar;
      this.inheritance.parent = undefined;
      this.template = parent;
      this.run(parent.body);
    }
    this.template = outer;
    this.budget.leave(3);
  }

  private runBlock(name: string): void {
    if (this.inheritance.parent || this.output === undefined) return;
    const block = this.inheritance.blocks.get(name);
    if (!block) throw new Error(`There is no block "${name}".`);
    this.runVersion(block);
  }

  private runVersion(block: Block): void {
    const version = block.versions[block.at];
    if (!version) throw new Error('super() needs a block of the same name in the parent.');
    const [outer, { running }] = [this.enterFrame(), this.inheritance];
    this.inheritance.running = block;
    this.runWithParents(version.template, version.body);
    this.inheritance.running = running;
    this.frame = outer;
  }

  /** `self.NAME()`, or `super()`, which has no name. */
  private callBlock(name: string | undefined, argumentCount: number): string {
    const [outer, { running }] = [this.startCapture(), this.inheritance];
    if (name !== undefined) this.runBlock(name);
    else if (!running || argumentCount > 0) throw new Error('super() belongs in a block, and takes no arguments.');
    else {
      running.at++;
      this.runVersion(running);
      running.at--;
    }
    return this.endCapture(outer);
  }
}

function checkArguments({ name, parameters, captures }: MacroDefinition, { positional, named }: CallArguments): void {
  if (positional.length > parameters.length) throw new Error(`${name}() takes at most ${parameters.length} arguments.`);
  for (const key of named.keys()) {
    const index = parameters.findIndex((parameter) => parameter.name === key);
    if (index < 0 && !(key === 'caller' && captures?.has(key))) throw new Error(`${name}() has no argument "${key}".`);
    if (index >= 0 && index < positional.length) throw new Error(`${name}() is given "${key}" twice.`);
  }
}
