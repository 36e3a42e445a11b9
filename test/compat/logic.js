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
