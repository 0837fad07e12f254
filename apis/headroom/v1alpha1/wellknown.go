package v1alpha1

// Labels, annotations and taints that Headroom defines.
const (
	// SchedulerName is the profile that enforces holds.
	SchedulerName = "headroom"

	// PriceAnnotation on a MachineSet or MachineDeployment gives one machine's price per hour.
	PriceAnnotation = "headroom.dev/price-per-hour"
	// ResourcesAnnotation on such a group says what its nodes offer to pods, as name=quantity pairs separated by commas.
	ResourcesAnnotation = "headroom.dev/resources"

	// ReservationsLabel, set to ReservationsAllowed on a namespace, permits exclusive bookings,
	// reservedFor and spareNodes there.
	ReservationsLabel   = "headroom.dev/reservations"
	ReservationsAllowed = "allowed"

	// AvoidTaint (PreferNoSchedule) steers pods away from a node: new ones from a node that should go, and
	// evicted ones from any but the node that is planned for them.
	AvoidTaint = "status-taint.cluster-autoscaler.kubernetes.io/headroom-shield"
	// SpareRoomTaint (PreferNoSchedule) alone is on a node with a little spare room. A scheduler counts such taints, so
	// with this one on the other steered nodes too, pods take the little room before the large.
	SpareRoomTaint = "status-taint.cluster-autoscaler.kubernetes.io/headroom-spare-room"
	// DeletionCostAnnotation repeats a pod's controller.kubernetes.io/pod-deletion-cost if Headroom set it.
	DeletionCostAnnotation = "headroom.dev/pod-deletion-cost"

	// BindingAnnotation is on a new node that Headroom has cordoned while it binds the pods that the
	// node was bought for.
	BindingAnnotation = "headroom.dev/binding-pods"

	// BookedTaint (NoSchedule) keeps other schedulers' pods off an exclusive booking's nodes.
	BookedTaint = "status-taint.cluster-autoscaler.kubernetes.io/headroom-booked"
	// BookingLabel says which exclusive booking a node belongs to. It is written only after the
	// node was tainted and then read back free of other pods.
	BookingLabel = "headroom.dev/booking"
)
