// An AssemblyScript transform that moves each loop's test from its top to its bottom. V8 hoists an expression out of a
// loop only from a block that every way out passes through. With the test at the top the body is not one, and its
// constants and splats are built again on every turn.
import { Node, NodeKind } from "assemblyscript";

const LOOPS = [NodeKind.For, NodeKind.While, NodeKind.Do];
const SINGLE_CHILDREN = ["body", "ifTrue", "ifFalse"];

const listsIn = (node) => [node.statements ?? [], ...(node.cases ?? []).map(({ statements }) => statements)];
const childrenOf = (node) => [...listsIn(node).flat(), ...SINGLE_CHILDREN.flatMap((name) => node[name] ?? [])];

/** `continue` would skip the step that inversion puts at the end of the body. */
const continues = (node) =>
  node.kind === NodeKind.Continue || (!LOOPS.includes(node.kind) && childrenOf(node).some(continues));

function inverted({ initializer, condition, incrementor, body, range }) {
  const turn = Node.createBlockStatement(
    incrementor ? [body, Node.createExpressionStatement(incrementor)] : [body],
    range,
  );
  const loop = Node.createIfStatement(condition, Node.createDoStatement(turn, condition, range), null, range);
  return Node.createBlockStatement(initializer ? [initializer, loop] : [loop], range);
}

function rewrite(node) {
  for (const list of listsIn(node)) list.splice(0, list.length, ...list.map(rewrite));
  for (const name of SINGLE_CHILDREN) if (node[name]) node[name] = rewrite(node[name]);
  const isTestedFirst = (node.kind === NodeKind.For || node.kind === NodeKind.While) && node.condition;
  const isEndless = node.condition?.kind === NodeKind.True;
  return isTestedFirst && !isEndless && !(node.incrementor && continues(node.body)) ? inverted(node) : node;
}

export const invertLoops = {
  afterParse(parser) {
    for (const source of parser.sources) if (!source.isLibrary) rewrite(source);
  },
};
