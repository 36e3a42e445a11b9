// What the transform tells the Node engine about a module, beside its code.
import type { Dependency } from './artifact.js';

/** The engine refuses an artifact of any other version. */
export const shapeVersion = 1;

/** The engine answers this specifier itself, for each module apart. */
export const hotSpecifier = 'rootswap/hot';

/** A place in the original source. Both count from 1. */
export interface Position {
  line: number;
  column: number;
}

/** Something a module asks for by a literal specifier. Imports that are only types are not listed. */
export interface ModuleRequest extends Position {
  specifier: string;
  kind: 'import' | 'require' | 'dynamic';
  /** The `type` import attribute, such as `json`, `text` or `bytes`. */
  type?: string;
  /** TypeScript only passes its names on, so they may all be types, and there may be no code to find. */
  maybeType?: true;
  /** A `require` or `import()` inside `try`: its author expects that it may be missing. */
  optional?: true;
}

/** A name taken from another module. */
export interface Imported extends Position {
  /** An index into `Shape.requests`. */
  request: number;
  /** Null for the namespace. */
  name: string | null;
  /** The namespace is wanted only to read its members, so plain properties will do. */
  members?: true;
  /** The name may be a type, and then its value is undefined. */
  maybeType?: true;
}

/**
 * A module's code evaluates to a function of the engine's runtime. For CommonJS, that gives the usual wrapper.
 * For an ES module it gives a generator function: its first step hands the runtime one reader for each
 * local export, the second takes one reader for each of `imports`, and the third is the module's body.
 */
export interface Shape {
  version: number;
  format: 'esm' | 'commonjs' | 'json' | 'text' | 'bytes';
  requests: ModuleRequest[];
  /** Where each request leads; null where there are only types. */
  targets: (Dependency | null)[];
  imports: Imported[];
  /** Each exported name, with the index of its reader. */
  locals: [name: string, reader: number][];
  /** The readers whose value cannot change once it is set. */
  fixed: number[];
  reexports: [name: string, from: Imported][];
  /** The requests of `export *`. */
  stars: number[];
  typescript: boolean;
  /** tsc would compile it to CommonJS, and its imports of CommonJS would follow `__esModule`. */
  interop: boolean;
  /** The module may call `import.meta.resolve`. */
  resolves: boolean;
  /** The module has a top-level `await`. */
  async: boolean;
  /** The module has an `import()` or `require` whose specifier is computed. */
  computed: boolean;
  /** The module's top level calls nothing, so it can neither hang nor schedule work. */
  quiet: boolean;
  /** The module has a call that may open a server, outside `state()` and `onActivate()`. */
  listens?: true;
  /** A `Flow` as JSON, parsed only if a push needs it. Without it, the module is taken to register nothing. */
  flow?: string | undefined;
}

/** An artifact's source map. The transform moves no line, so most modules need only `shifts`. */
export interface Positions {
  /** Each edit that moved columns, in order. Its line counts from 1, its column in the code from 0. */
  shifts: [line: number, column: number, length: number, originalLength: number][];
  /** Source map mappings from the unedited code to the source, where a compiler came between. */
  mappings?: string;
}

/** Looks a position up in decoded source map mappings. */
export function throughMappings(
  mappings: readonly (readonly (readonly number[])[])[],
  { line, column }: Position,
): Position | undefined {
  const segments = mappings[line - 1] ?? [];
  const segment = segments.findLast(([at]) => at! < column) ?? segments[0];
  return segment?.[2] === undefined ? undefined : { line: segment[2] + 1, column: segment[3]! + 1 };
}
