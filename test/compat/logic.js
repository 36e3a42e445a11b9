/** A project whose `logic` folder has one module of each kind that a build treats differently. */
export const logic = (version) => ({
  'package.json': '{}',
  'logic/app.ts': `
    import { state } from 'rootswap/hot';
    import legacy from './legacy.cjs';
    import limits from './limits.json';
    import { Size, Box } from './shapes';
    import { waited } from './waited.mjs';

    const memory = state('memory', () => ({ firstVersion: ${version} }));
    export const firstVersion = (): number => memory.firstVersion;
    export const describe = () => [${version}, Size[Size.Large], new Box(3).width, legacy.twice(2), limits.most, waited];
    export async function count(total: number, order: any) {
      for (let next = order.state ?? 0; next < total; next++) await order.checkpoint(next + 1);
      return { counted: total, version: ${version} };
    }`,
  'logic/shapes.ts': `
    export enum Size { Small, Large }
    export class Box { constructor(readonly width: number) {} }`,
  'logic/legacy.cjs': `
    const { factor } = require('./factor.cts');
    exports.twice = (n) => n * factor;`,
  'logic/factor.cts': 'const factor: number = 2;\nexport = { factor };',
  'logic/limits.json': '{ "most": 5 }',
  'logic/waited.mjs': "export const waited = await Promise.resolve('waited');",
});

/** What `app.describe()` answers when every one of those modules has run rightly. */
export const described = (version) => [version, 'Large', 3, 4, 5, 'waited'];

/** TypeScript that the project's own compiler turns into CommonJS, with a decorator and its metadata. */
export const compiledByTsc = {
  'package.json': '{}',
  'tsconfig.json': JSON.stringify({
    compilerOptions: {
      module: 'commonjs',
      target: 'es2022',
      experimentalDecorators: true,
      emitDecoratorMetadata: true,
    },
  }),
  'logic/app.ts': `
    import legacy = require('./legacy.cjs');
    import half, { Size } from './shapes';

    const marked: string[] = [];
    const mark = (_: object, name: string) => void marked.push(name);
    class Service { @mark run(size: Size): number { return half(size); } }
    export const describe = () => [marked, new Service().run(Size.Large), legacy.twice(2)];`,
  'logic/shapes.ts': `
    export const enum Size { Small = 2, Large = 8 }
    export default (n: number): number => n / 2;`,
  'logic/legacy.cjs': 'exports.twice = (n) => n * 2;',
};
