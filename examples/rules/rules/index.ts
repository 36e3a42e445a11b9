import limits from './limits.json' with { type: 'json' };

interface Order {
  total: number;
}

const rules: [applies: (order: Order) => boolean, decision: string][] = [
  [({ total }) => !(total > 0), 'reject'],
  [({ total }) => total > limits.review, 'review'],
];

export const decide = (order: Order): string => rules.find(([applies]) => applies(order))?.[1] ?? 'accept';
