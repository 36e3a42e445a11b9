/** Gives the present value of a binding. Two names are the same binding if they have the same reader. */
export interface Reader {
  (): unknown;
  /** The value cannot change once it is set. */
  fixed?: true;
}
export type Bag = Record<string, unknown>;

export function isObject(value: unknown): value is Bag {
  return (typeof value === 'object' && value !== null) || typeof value === 'function';
}

/** Whether CommonJS exports or a host's object offer `name`, not counting what every object inherits. */
export function offers(value: unknown, name: string): value is Bag {
  return isObject(value) && (Object.hasOwn(value, name) || (name in value && !(name in Object.prototype)));
}

/** A module that is complete before the candidate links: an original, `rootswap/hot`, or a file's contents. */
export class Foreign {
  readonly namespace: Bag;
  readonly readNamespace: Reader = () => this.namespace;
  /** Reads the module's namespace as TypeScript that is compiled to CommonJS would see it. */
  readInterop: Reader | undefined;
  readonly #readers = new Map<string, Reader>();

  constructor(namespace: object) {
    this.namespace = namespace as Bag;
  }

  reader(name: string): Reader | undefined {
    const { namespace } = this;
    if (!this.#readers.has(name) && offers(namespace, name)) this.#readers.set(name, () => namespace[name]);
    return this.#readers.get(name);
  }
}
