import { canonicalJson } from '@trueup/shared/json';
import type { CustomProvider } from '@trueup/shared/protocol/catalog';
import type { Provider } from '../../providers/provider.ts';
import type { FindProvider } from './step.ts';

export type MakeCustomProvider = (definition: CustomProvider, namespace: string) => Provider;

const customProtocol = 1;

/** The providers of one agent. */
export class ProviderRegistry {
  readonly types: Record<string, number>;
  readonly #builtIn: Map<string, Provider>;
  /** Equal definitions share a provider while any step uses it, so that its limit on concurrency holds for them all. */
  readonly #custom = new Map<string, WeakRef<Provider>>();
  readonly #byDefinition = new WeakMap<CustomProvider, Provider>();

  constructor(
    providers: Provider[],
    private readonly root: string,
    private readonly makeCustom?: MakeCustomProvider,
  ) {
    this.#builtIn = new Map(providers.map((provider) => [provider.type, provider]));
    this.types = Object.fromEntries(providers.map(({ type, version }) => [type, version]));
    if (makeCustom) this.types.custom = customProtocol;
  }

  readonly find: FindProvider = (type, namespace, definition) => {
    const provider = definition ? this.#customProvider(definition, namespace) : this.#builtIn.get(type);
    if (!provider) return `This agent has no resource type "${type}". Upgrade the agent.`;
    if (provider.needsRealMachine && this.root !== '/') {
      return `A resource of type ${type} would change the real machine, so it can't be used with --root.`;
    }
    return provider;
  };

  #customProvider(definition: CustomProvider, namespace: string): Provider | undefined {
    const known = this.#byDefinition.get(definition);
    if (known || !this.makeCustom) return known;
    for (const [key, reference] of this.#custom) if (!reference.deref()) this.#custom.delete(key);
    const key = canonicalJson([namespace, definition]);
    const provider = this.#custom.get(key)?.deref() ?? this.makeCustom(definition, namespace);
    this.#custom.set(key, new WeakRef(provider));
    this.#byDefinition.set(definition, provider);
    return provider;
  }
}
