// Graphs of kernel and memset nodes. A replay takes its nodes in the order in which they were added.
#include <algorithm>

#include "driver.h"

struct KernelNodeParams {
    Handle function;
    Dim3 grid, block;
    unsigned shared_bytes;
    void **params, **extra;
    Handle kernel, context;
};

struct EdgeData {
    enum { DEFAULT, PROGRAMMATIC, LAUNCH_ORDER };  // the ports; the first two are the types too
    unsigned char from_port, to_port, type, reserved[5];
};

namespace {

struct Node {
    Handle graph;
    size_t position;
    Allocation destination{};  // that a memset node had at first
};
struct GraphExec {
    Handle graph;
    std::vector<GraphNode> nodes;
};

auto& nodes = immortal<Registry<Node>>();
auto& graph_execs = immortal<Registry<GraphExec>>();

Result fill_node(Launch& launch, const KernelNodeParams& from) {
    if (!recording) return SUCCESS;
    launch.grid = from.grid, launch.block = from.block, launch.shared_bytes = from.shared_bytes;
    return prepare_launch(launch, from.function ? from.function : from.kernel, from.params, from.extra);
}

Result add_node(Handle* node, Handle handle, const Handle* dependencies, size_t dependency_count,
                GraphNode added) {
    Graph* graph = graphs.find(handle);
    if (!graph) return ERROR_INVALID_VALUE;
    for (size_t i = 0; i < dependency_count; ++i) {
        const Node* earlier = nodes.find(dependencies[i]);
        if (!earlier || earlier->graph != handle || std::count(dependencies, dependencies + i, dependencies[i]))
            return ERROR_INVALID_VALUE;
        added.depends_on.push_back(earlier->position);
    }
    graph->nodes.push_back(std::move(added));
    return *node = nodes.add({handle, graph->nodes.size() - 1}), SUCCESS;
}

// The executable graph's copy of a node's work; null if it has no such node, or that is of another kind.
template <class Work>
Work* work_in(Handle exec_handle, Handle node_handle) {
    GraphExec* exec = graph_execs.find(exec_handle);
    const Node* node = nodes.find(node_handle);
    if (!exec || !node || node->graph != exec->graph || node->position >= exec->nodes.size()) return nullptr;
    return std::get_if<Work>(&exec->nodes[node->position].work);
}

Result check_memset_node(const Memset& memset, Handle context) {
    if (device_of(context) == NO_DEVICE) return ERROR_INVALID_CONTEXT;
    if (Result failure = check_memset(memset)) return failure;
    const Allocation owner = allocation_at(memset.start);
    return owner.kind == DEVICE && owner.device != device_of(context) ? ERROR_INVALID_VALUE : SUCCESS;
}

// By the comments in cuda.h on CUgraphEdgeData and CUgraphDependencyType.
bool is_valid_edge(const EdgeData& edge, bool joins_kernels) {
    if (edge.to_port || std::count(edge.reserved, edge.reserved + 5, 0) != 5) return false;
    if (edge.from_port > EdgeData::LAUNCH_ORDER || edge.type > EdgeData::PROGRAMMATIC) return false;
    if (edge.type == EdgeData::PROGRAMMATIC) return joins_kernels && edge.from_port != EdgeData::DEFAULT;
    return edge.from_port == EdgeData::DEFAULT || (joins_kernels && edge.from_port == EdgeData::LAUNCH_ORDER);
}

}  // namespace

EXPORT Result cuGraphCreate(Handle* graph, unsigned) {
    Lock lock;
    return *graph = graphs.add({}), SUCCESS;
}

// Its nodes go with it, so an executable graph can be updated only while its original lives.
EXPORT Result cuGraphDestroy(Handle graph) {
    Lock lock;
    for (auto node = nodes.objects.begin(); node != nodes.objects.end();)
        node = node->second.graph == graph ? nodes.objects.erase(node) : std::next(node);
    return graphs.remove(graph);
}

EXPORT Result cuGraphAddKernelNode_v2(Handle* node, Handle handle, const Handle* dependencies,
                                      size_t dependency_count, const KernelNodeParams* params) {
    Lock lock;
    Launch launch{};
    if (Result failure = fill_node(launch, *params)) return failure;
    return add_node(node, handle, dependencies, dependency_count, {std::move(launch)});
}

EXPORT Result cuGraphAddMemsetNode(Handle* node, Handle handle, const Handle* dependencies,
                                   size_t dependency_count, const Memset* memset, Handle context) {
    if (Result failure = take_injected_failure()) return failure;
    Lock lock;
    if (Result failure = check_memset_node(*memset, context)) return failure;
    if (Result failure = add_node(node, handle, dependencies, dependency_count, {*memset})) return failure;
    return nodes.find(*node)->destination = allocation_at(memset->start), SUCCESS;
}

EXPORT Result cuGraphAddDependencies_v2(Handle handle, const Handle* from, const Handle* to, const EdgeData* edges,
                                        size_t edge_count) {
    Lock lock;
    Graph* graph = graphs.find(handle);
    for (size_t i = 0; graph && i < edge_count; ++i) {
        const Node *earlier = nodes.find(from[i]), *later = nodes.find(to[i]);
        if (!earlier || !later || earlier->graph != handle || later->graph != handle) return ERROR_INVALID_VALUE;
        if (earlier->position >= later->position) return ERROR_NOT_SUPPORTED;  // by this driver's replay
        GraphNode& node = graph->nodes[later->position];
        Launch* launch = std::get_if<Launch>(&node.work);
        const EdgeData edge = edges ? edges[i] : EdgeData{};
        if (!is_valid_edge(edge, launch && std::holds_alternative<Launch>(graph->nodes[earlier->position].work)) ||
            std::count(node.depends_on.begin(), node.depends_on.end(), earlier->position))
            return ERROR_INVALID_VALUE;
        node.depends_on.push_back(earlier->position);
        if (edge.type == EdgeData::PROGRAMMATIC) launch->programmatic = true;
    }
    return graph ? SUCCESS : ERROR_INVALID_VALUE;
}

EXPORT Result cuGraphKernelNodeSetAttribute(Handle handle, int id, const unsigned* value) {
    Lock lock;
    const Node* node = nodes.find(handle);
    Launch* launch = node ? std::get_if<Launch>(&graphs.find(node->graph)->nodes[node->position].work) : nullptr;
    if (!launch) return ERROR_INVALID_VALUE;
    return apply_attribute(*launch, id, value), SUCCESS;
}

EXPORT Result cuGraphInstantiateWithFlags(Handle* exec, Handle handle, unsigned long long) {
    if (current_device() == NO_DEVICE) return ERROR_INVALID_CONTEXT;
    Lock lock;
    const Graph* graph = graphs.find(handle);
    if (!graph) return ERROR_INVALID_VALUE;
    *exec = graph_execs.add({handle, graph->nodes});
    return count(GRAPH_INSTANTIATIONS), SUCCESS;
}

EXPORT Result cuGraphExecDestroy(Handle exec) {
    if (Result failure = check_unsafe_call()) return failure;
    Lock lock;
    return graph_execs.remove(exec);
}

EXPORT Result cuGraphExecKernelNodeSetParams_v2(Handle exec_handle, Handle node_handle,
                                                const KernelNodeParams* params) {
    if (!recording) return count(GRAPH_NODE_UPDATES), SUCCESS;
    Lock lock;
    Launch* launch = work_in<Launch>(exec_handle, node_handle);
    if (!launch) return ERROR_INVALID_VALUE;
    Launch updated = *launch;
    if (Result failure = fill_node(updated, *params)) return failure;
    if (updated.device != launch->device) return ERROR_INVALID_VALUE;
    *launch = std::move(updated);
    return count(GRAPH_NODE_UPDATES), SUCCESS;
}

// cuda.h promises only that the address and the value can change, within one kind of allocation on one device.
// A real driver may allow a new size too; this one never does.
EXPORT Result cuGraphExecMemsetNodeSetParams(Handle exec_handle, Handle node_handle, const Memset* updated,
                                             Handle context) {
    if (!recording) return count(GRAPH_NODE_UPDATES), SUCCESS;
    Lock lock;
    Memset* memset = work_in<Memset>(exec_handle, node_handle);
    if (!memset) return ERROR_INVALID_VALUE;
    if (Result failure = check_memset_node(*updated, context)) return failure;
    const Allocation &before = nodes.find(node_handle)->destination, after = allocation_at(updated->start);
    if (after.kind != before.kind || after.device != before.device || updated->width != memset->width ||
        updated->element_bytes != memset->element_bytes)
        return ERROR_INVALID_VALUE;
    *memset = *updated;
    return count(GRAPH_NODE_UPDATES), SUCCESS;
}

EXPORT Result cuGraphLaunch(Handle handle, Handle stream) {
    if (!recording) return count(GRAPH_LAUNCHES), SUCCESS;
    if (Result failure = take_injected_failure()) return failure;
    if (current_device() == NO_DEVICE) return ERROR_INVALID_CONTEXT;
    Lock lock;
    const GraphExec* exec = graph_execs.find(handle);
    if (!exec) return ERROR_INVALID_VALUE;
    if (capture_graph(stream)) return ERROR_STREAM_CAPTURE_UNSUPPORTED;
    for (const GraphNode& node : exec->nodes) {
        const Launch* launch = std::get_if<Launch>(&node.work);
        if (launch && launch->device != stream_device(stream)) return ERROR_INVALID_HANDLE;
        if (!launch && run_memset(std::get<Memset>(node.work))) return ERROR_ILLEGAL_ADDRESS;  // it has been freed
    }
    log_replay(exec->nodes, stream);
    return count(GRAPH_LAUNCHES), SUCCESS;
}
